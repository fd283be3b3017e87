/* Between the two halves of the audit log: its writing, and the checking of its chain. */
#pragma once

#include "gateway/state/audit.h"

/* One write. A run has two, since its record is written at its start and replaced at its end. */
struct audit_link {
    int64_t position, time_ms;
    const char *id, *record_sha256;
};

/* What the first link follows. */
extern const struct sha256_hex audit_chain_start;

MUST_CHECK int audit_hash_link(const struct sha256_hex *previous, const struct audit_link *link,
                               struct sha256_hex *out);

/* Finishes the writer. */
void audit_append(struct transaction *transaction, const char *id, struct json_writer *record);
