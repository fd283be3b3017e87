/* What is the same on both engines: versions, failures that stick, and batches. */
#include "gateway/state/engine.h"

#include <stdio.h>

int database_cannot_use(const struct database *database, const char *why, struct problem *problem)
{
    return problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "Can't use %s %s: %s.", database->format->title,
                       database->where, why);
}

static int latest_version(const struct database_format *format)
{
    int count = 0;
    while (format->migrations[count])
        count++;
    return count;
}

static int find_version(struct transaction *transaction)
{
    const struct database *database = transaction->database;
    int64_t version = transaction->failure[0] ? 0 : database->engine->read_version(transaction);
    if (version < 0 || version > latest_version(database->format))
        transaction_fail(transaction, "a later release of Sluis wrote it");
    return transaction->failure[0] ? 0 : (int)version;
}

/* The version is read again, since another process may have been first. */
static int migrate(struct database *database, struct problem *problem)
{
    const char *const *migrations = database->format->migrations;
    struct transaction transaction = transaction_begin(database, TRANSACTION_WRITE);
    for (int version = find_version(&transaction); migrations[version] && !transaction.failure[0]; version++)
        database->engine->migrate(&transaction, migrations[version], version + 1);
    return transaction_end(&transaction, problem);
}

static int settle_version(struct database *database, enum database_access access, struct problem *problem)
{
    struct transaction transaction = transaction_begin(database, TRANSACTION_READ);
    int version = find_version(&transaction), latest = latest_version(database->format);
    if (version < latest && access == DATABASE_EXISTING)
        transaction_fail(&transaction, version == 0 ? "no gateway has made it yet"
                                                    : "it has an earlier release's format, which a gateway "
                                                      "of this release migrates when it starts");
    if (transaction_end(&transaction, problem) < 0 ||
        (access == DATABASE_CREATE && database->engine->adopt &&
         database->engine->adopt(database, problem) < 0) ||
        (version < latest && migrate(database, problem) < 0))
        return PROBLEM;
    database->version = latest;
    return 0;
}

int database_open(const struct state_place *state, const struct database_format *format,
                  enum database_access access, struct database **out, struct problem *problem)
{
    struct database *database = malloc(sizeof *database);
    if (!database)
        return problem_no_memory(problem);
    *database = (struct database){.format = format,
                                  .engine = state->url ? &postgres_engine : &sqlite_engine,
                                  .waiting_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .batch_ended = PTHREAD_COND_INITIALIZER,
                                  .waiting_end = &database->waiting};
    if (database->engine->open(database, state, access, problem) < 0 ||
        settle_version(database, access, problem) < 0) {
        database_close(database);
        return PROBLEM;
    }
    *out = database;
    return 0;
}

void database_close(struct database *database)
{
    if (database && database->inner)
        database->engine->close(database);
    free(database);
}

int database_tidy(struct database *database, struct problem *problem)
{
    return database->engine->tidy ? database->engine->tidy(database, problem) : 0;
}

bool database_scrub(struct database *database)
{
    return !database->engine->scrub || database->engine->scrub(database);
}

int database_claim(struct database *database, int64_t number, struct database_claim *out,
                   struct problem *problem)
{
    struct database_claim claim = {.database = database, .number = number};
    int r = database->engine->claim(&claim, problem);
    if (r == 0)
        *out = claim;
    return r;
}

void database_release(struct database_claim *claim)
{
    if (claim->database)
        claim->database->engine->release(claim);
    claim->database = NULL;
}

void transaction_fail(struct transaction *transaction, const char *why)
{
    if (!transaction->failure[0])
        snprintf(transaction->failure, sizeof transaction->failure, "%s", why[0] ? why : "it failed");
}

struct transaction transaction_begin(struct database *database, enum transaction_kind kind)
{
    struct transaction transaction = {.database = database};
    database->engine->begin(&transaction, kind);
    return transaction;
}

bool transaction_run(struct transaction *transaction, const char *sql, const struct sql_value *values)
{
    return !transaction->failure[0] && transaction->database->engine->run(transaction, sql, values);
}

bool transaction_scan(struct transaction *transaction, const char *sql, const struct sql_value *values)
{
    return !transaction->failure[0] && transaction->database->engine->scan(transaction, sql, values);
}

bool transaction_next_row(struct transaction *transaction)
{
    return !transaction->failure[0] && transaction->database->engine->next_row(transaction);
}

struct sql_value transaction_column(const struct transaction *transaction, int index)
{
    return transaction->inner ? transaction->database->engine->column(transaction, index)
                              : (struct sql_value){.text = ""};
}

int transaction_end(struct transaction *transaction, struct problem *problem)
{
    if (transaction->inner)
        transaction->database->engine->end(transaction);
    transaction->inner = NULL;
    return transaction->failure[0] ? database_cannot_use(transaction->database, transaction->failure, problem)
                                   : 0;
}

/* With waiting_lock held, which it lets go of meanwhile. */
static void write_batch(struct database *database,
                        void (*write)(struct transaction *, const struct batched_write *first))
{
    struct batched_write *first = database->waiting;
    database->waiting = NULL;
    database->waiting_end = &database->waiting;
    database->has_batch = true;
    pthread_mutex_unlock(&database->waiting_lock);

    struct transaction transaction = transaction_begin(database, TRANSACTION_WRITE);
    write(&transaction, first);
    int r = transaction_end(&transaction, first->problem);

    pthread_mutex_lock(&database->waiting_lock);
    for (struct batched_write *each = first; each; each = each->next) {
        if (r < 0 && each != first)
            *each->problem = *first->problem;
        each->result = r;
        each->is_done = true;
    }
    database->has_batch = false;
    pthread_cond_broadcast(&database->batch_ended);
}

int database_write_batched(struct database *database,
                           void (*write)(struct transaction *, const struct batched_write *first),
                           const void *item, struct problem *problem)
{
    struct batched_write own = {.item = item, .problem = problem};
    pthread_mutex_lock(&database->waiting_lock);
    *database->waiting_end = &own;
    database->waiting_end = &own.next;
    /* No deadline is needed: this waits for at most two transactions, which have theirs. */
    while (database->has_batch && !own.is_done)
        pthread_cond_wait(&database->batch_ended, &database->waiting_lock);
    if (!own.is_done)
        write_batch(database, write);
    pthread_mutex_unlock(&database->waiting_lock);
    return own.result;
}
