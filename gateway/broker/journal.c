#include "gateway/broker/journal.h"

#include "common/utf8.h"
#include "gateway/base/log.h"
#include "gateway/broker/replay_terms.h"
#include "gateway/state/audit_index.h"
#include "gateway/state/ledger.h"

#include <stdio.h>

enum {
    /* Well within the time that a service manager allows for a start. The housekeeping does the rest. */
    START_INDEXING_MS = 30000
};

int journal_open(struct journal *journal, const struct state_place *state, struct problem *problem)
{
    if (audit_open(state, DATABASE_CREATE, &journal->audit, problem) < 0)
        return PROBLEM;
    /* This builds the index of a log that was just migrated. Searches are right without it, so a failure, as
     * on a full disk, is left to the housekeeping. */
    if (audit_index_extend(journal->audit, START_INDEXING_MS, problem) < 0)
        log_problem(problem);
    return ledger_open(state, DATABASE_CREATE, &journal->ledger, problem);
}

void journal_close(struct journal *journal)
{
    database_close(journal->audit);
    database_close(journal->ledger);
    journal->audit = journal->ledger = NULL;
}

int journal_conceal(int result, struct problem *problem)
{
    if (result >= 0 || problem->code != PROBLEM_AUDIT_UNAVAILABLE)
        return result;
    /* The cause has the gateway's paths in it, so it goes to the operator alone. */
    log_problem(problem);
    problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE,
                "The audit log or the gateway's other state can't be written, so the request is refused.");
    return problem_hint(problem, "The gateway's own log has the cause.");
}

int journal_note_write(struct journal *journal, int result, struct problem *problem)
{
    if (result < 0 && problem->code == PROBLEM_AUDIT_UNAVAILABLE)
        journal->failed_writes++;
    return journal_conceal(result, problem);
}

int journal_put(struct journal *journal, const char *id, struct json_writer *record, struct problem *problem)
{
    return journal_note_write(journal, audit_put(journal->audit, id, record, problem), problem);
}

int journal_put_unsynced(struct journal *journal, const char *id, struct json_writer *record,
                         struct problem *problem)
{
    return journal_note_write(journal, audit_put_unsynced(journal->audit, id, record, problem), problem);
}

int journal_sync(struct journal *journal, struct problem *problem)
{
    return journal_note_write(journal, database_sync(journal->audit, problem), problem);
}

int journal_record(struct journal *journal, struct audit_event *event, int result, struct problem *problem)
{
    event->status = result < 0 ? problem_code_name(problem->code) : "ok";
    if (journal_note_write(journal, audit_put_event(journal->audit, event, problem), problem) < 0)
        return PROBLEM;
    problem->is_recorded = result < 0;
    return result;
}

bool journal_must_hash(struct journal *journal, const struct key *key, const struct problem *refusal)
{
    /* After a failure of the state, a read would only wait out the same failure. */
    if (!key || (refusal && refusal->code == PROBLEM_AUDIT_UNAVAILABLE))
        return true;
    if (key->replay)
        return key->replay->is_marked;
    struct mark mark;
    struct problem unread;
    struct transaction transaction = transaction_begin(journal->ledger, TRANSACTION_READ);
    /* The token is looked for last, because its mark is deleted with it. */
    bool must_hash = ledger_find_mark(&transaction, key->credential, &mark) ||
                     (key->token_id && !ledger_has_token(&transaction, key->name, key->token_id));
    return transaction_end(&transaction, &unread) < 0 || must_hash;
}

void journal_put_hash(struct json_writer *writer, const char *key, const char *text, size_t len)
{
    char hash_key[32];
    struct sha256_hex hash = {0};
    snprintf(hash_key, sizeof hash_key, "%s_sha256", key);
    writer->failed |= text && sha256_of(text, len, &hash) < 0;
    json_put_text(writer, hash_key, text ? hash.text : NULL);
}

void journal_put_hashed(struct json_writer *writer, const char *key, const char *text, size_t len)
{
    json_put_null(writer, key);
    journal_put_hash(writer, key, text, len);
}

void journal_put_chosen(struct json_writer *writer, const char *key, const char *text, size_t most_bytes,
                        bool must_hash)
{
    if (!text)
        json_put_null(writer, key);
    else if (must_hash)
        journal_put_hashed(writer, key, text, strlen(text));
    else
        json_put_bytes(writer, key, text, utf8_whole_len(text, strnlen(text, most_bytes)));
}
