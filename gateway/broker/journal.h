/* The audit log and the ledger of marks, tokens and budgets, as requests use them. It outlasts a reload of
 * the policy, and any thread may use it. */
#pragma once

#include "gateway/policy/policy.h"
#include "gateway/state/audit.h"

#include <stdatomic.h>

struct journal {
    struct database *audit, *ledger;
    atomic_uint_fast64_t failed_writes;
};

/* Accepts NULL, for a request without a key. */
static inline struct audit_caller journal_caller(const struct key *key)
{
    return key ? (struct audit_caller){key->name, key->replay ? key->credential : key->token_id,
                                       key->person.subject, key->person.attributes}
               : (struct audit_caller){0};
}

/* Close it also after a failure. */
MUST_CHECK int journal_open(struct journal *journal, const struct state_place *state,
                            struct problem *problem);
void journal_close(struct journal *journal);

/* Passes `result` on. If the state failed, it logs why and leaves a problem that a caller may see. */
int journal_conceal(int result, struct problem *problem);

/* The same after a write, whose failure makes the gateway unready. */
int journal_note_write(struct journal *journal, int result, struct problem *problem);

/* Finishes the writer, and adds its record or completes the one with this id. Once it returns, the record is
 * on disk. */
MUST_CHECK int journal_put(struct journal *journal, const char *id, struct json_writer *record,
                           struct problem *problem);

/* The same in two steps. Until the second, or the next record that anyone puts, a power cut can lose it. */
MUST_CHECK int journal_put_unsynced(struct journal *journal, const char *id, struct json_writer *record,
                                    struct problem *problem);
MUST_CHECK int journal_sync(struct journal *journal, struct problem *problem);

/* Records how something other than a run ended. Gives `result` back, unless the record can't be written. */
MUST_CHECK int journal_record(struct journal *journal, struct audit_event *event, int result,
                              struct problem *problem);

/* Whether the texts that this caller sent may hold confidential data, so that a record gets only their
 * hashes. That is so if it is marked, and also if that can't be known: without a key, once its token has
 * ended, or while the state fails. `refusal` is why its request failed, or NULL. */
bool journal_must_hash(struct journal *journal, const struct key *key, const struct problem *refusal);

/* Writes KEY_sha256, which is null for a NULL `text`. */
void journal_put_hash(struct json_writer *writer, const char *key, const char *text, size_t len);

/* Writes null in place of a text, and its hash beside it. */
void journal_put_hashed(struct json_writer *writer, const char *key, const char *text, size_t len);

/* For a text that a caller chose: only its hash, or its start, so that a request can't fill the disk. */
void journal_put_chosen(struct json_writer *writer, const char *key, const char *text, size_t most_bytes,
                        bool must_hash);
