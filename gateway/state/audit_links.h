/* Between the two halves of the audit log: its writing, and the checking of its chain. */
#pragma once

#include "gateway/state/audit.h"

#define AUDIT_FINAL "final"

/* One write. A run has two, since its record is written at its start and replaced at its end. */
struct audit_link {
    int64_t position, time_ms;
    const char *id, *record_sha256;
    const char *request_sha256; /* AUDIT_FINAL unless the record is still to be completed */
};

/* What the first link follows. */
extern const struct sha256_hex audit_chain_start;

MUST_CHECK int audit_hash_link(const struct sha256_hex *previous, const struct audit_link *link,
                               struct sha256_hex *out);

/* The hash of what a run's completion may not change: its record without the outcome. -EBADMSG if it isn't
 * JSON. */
MUST_CHECK int audit_hash_request(const char *record, size_t len, struct sha256_hex *out);

/* Finishes the writer. */
void audit_append(struct transaction *transaction, const char *id, struct json_writer *record);
