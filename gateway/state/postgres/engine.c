/* A database as a schema in PostgreSQL. An advisory lock admits one writer at a time. */
#include "gateway/state/postgres/engine.h"

#include "gateway/state/engine/fifo_lock.h"
#include "gateway/state/postgres/claims.h"
#include "gateway/state/postgres/dialect.h"

#include <stdio.h>

#define SCAN_ROWS "200"
/* The first half of each write lock's key: "slui" in ASCII. The second half comes of the schema's name. */
#define LOCK_CLASS "1936487785"
#define SQLSTATE_DIVISION_BY_ZERO "22012"
#define SQLSTATE_DISK_FULL "53100"
#define SQLSTATE_LOCK_NOT_AVAILABLE "55P03"

struct schema {
    char name[64];
    int64_t lock_number;
    struct buf url;
    struct state_server server;
    struct claims claims;
    /* Writers wait here and not at the server, which leaves connections for readers. */
    struct fifo_lock writer_lock;
};

struct work {
    struct state_connection *connection;
    bool is_writer, has_cursor, is_scanning;
    int row, row_count;
};

static const char take_lock[] = "SELECT pg_advisory_xact_lock(" LOCK_CLASS ", CAST(?1 AS int))";

/* Divides by zero if the version has changed. The check must fail on the server, since the COMMIT may be in
 * the same round trip. */
static const char check_version[] = "SELECT 1 / count(*) FROM format WHERE version = ?1";

/* The server's own timeout misses a writer that froze in the middle of a message. */
static const char end_frozen_writer[] =
    "SELECT pg_terminate_backend(pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid) "
    "WHERE l.locktype = 'advisory' AND l.granted AND l.classid = " LOCK_CLASS
    " AND l.objid = CAST(?1 AS oid) "
    "AND l.objsubid = 2 AND a.datname = current_database() AND a.wait_event_type = 'Client' "
    "AND a.state_change < now() - interval '15 s'";

/* The server's own refusal names only the database. This gives no row to a role that may make schemas. */
static const char advice_for_missing_schema[] =
    "SELECT format('the role may not make its schema; as the database''s owner, run "
    "`CREATE SCHEMA %I AUTHORIZATION %I`', CAST(?1 AS text), current_user) "
    "WHERE NOT has_database_privilege(current_database(), 'CREATE')";

/* Gateways of different releases share this lock, so the hash may never change. */
static int64_t lock_number_of(const char *name)
{
    uint32_t hash = 0;
    for (; *name; name++)
        hash = hash * 31 + (unsigned char)*name;
    return hash & INT32_MAX;
}

static int open_schema(struct database *database, const struct state_place *state,
                       enum database_access access, struct problem *problem)
{
    (void)access;
    snprintf(database->where, sizeof database->where, "in PostgreSQL");
    struct schema *schema = database->inner = malloc(sizeof *schema);
    if (!schema)
        return problem_no_memory(problem);
    *schema = (struct schema){.url = buf_with_limit(MEGABYTE)};
    fifo_lock_init(&schema->writer_lock);
    snprintf(schema->name, sizeof schema->name, "sluis_%s", database->format->name);
    schema->lock_number = lock_number_of(schema->name);
    const char *fault = connection_prepare_url(state->url, &schema->url);
    int r = state_server_init(&schema->server, schema->url.data, schema->name);
    claims_init(&schema->claims, &schema->server);
    if (fault)
        return problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "The state's URL %s.", fault);
    return r < 0 ? database_cannot_use(database, strerror(-r), problem) : 0;
}

static void close_schema(struct database *database)
{
    struct schema *schema = database->inner;
    claims_done(&schema->claims);
    state_server_done(&schema->server);
    buf_free(&schema->url);
    free(schema);
}

static bool succeeded(struct transaction *transaction)
{
    const struct work *work = transaction->inner;
    const struct connection_failure *failure = connection_failure(work->connection);
    transaction->is_disk_full |= strcmp(failure->sqlstate, SQLSTATE_DISK_FULL) == 0;
    if (failure->sql == check_version && strcmp(failure->sqlstate, SQLSTATE_DIVISION_BY_ZERO) == 0)
        transaction_fail(transaction, ENGINE_FORMAT_CHANGED);
    else if (failure->text[0])
        transaction_fail(transaction, failure->text);
    return !transaction->failure[0];
}

static bool sync_rows(struct transaction *transaction)
{
    struct work *work = transaction->inner;
    work->row = 0;
    work->row_count = connection_sync(work->connection);
    return succeeded(transaction) && work->row_count > 0;
}

/* These statements are sent with the first query, or with the COMMIT. */
static void queue_beginning(const struct database *database, const struct work *work)
{
    const struct schema *schema = database->inner;
    if (work->is_writer) {
        /* A snapshot for the whole transaction would be older than the lock. */
        connection_queue(work->connection, "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE", NULL);
        connection_queue(work->connection, take_lock, SQL_VALUES(SQL_INTEGER(schema->lock_number)));
    } else {
        connection_queue(work->connection, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", NULL);
    }
    if (database->version > 0)
        connection_queue(work->connection, check_version, SQL_VALUES(SQL_INTEGER(database->version)));
}

static void begin(struct transaction *transaction)
{
    struct schema *schema = transaction->database->inner;
    struct work *work = transaction->inner = calloc(1, sizeof *work);
    struct problem problem;
    if (!work)
        transaction_fail(transaction, strerror(ENOMEM));
    else if (transaction->kind != TRANSACTION_READ &&
             !(work->is_writer = fifo_lock_take(&schema->writer_lock, STATE_WAIT_MS)))
        transaction_fail(transaction, "earlier writes are stuck");
    else if (state_server_take(&schema->server, &work->connection, &problem) < 0)
        transaction_fail(transaction, problem.detail);
    else
        queue_beginning(transaction->database, work);
}

static bool run(struct transaction *transaction, const char *sql, const struct sql_value *values)
{
    struct work *work = transaction->inner;
    work->is_scanning = false;
    work->row_count = 0;
    connection_queue(work->connection, sql, values);
    return succeeded(transaction) && !dialect_gives_no_rows(sql) && sync_rows(transaction);
}

static bool fetch(struct transaction *transaction)
{
    struct work *work = transaction->inner;
    connection_queue_once(work->connection, "FETCH " SCAN_ROWS " FROM scan", NULL);
    return work->is_scanning = sync_rows(transaction);
}

static bool scan(struct transaction *transaction, const char *sql, const struct sql_value *values)
{
    struct work *work = transaction->inner;
    AUTO_BUF struct buf declaration = buf_with_limit(MEGABYTE);
    if (buf_printf(&declaration, "DECLARE scan NO SCROLL CURSOR FOR %s", sql) < 0) {
        transaction_fail(transaction, strerror(ENOMEM));
        return false;
    }
    if (work->has_cursor)
        connection_queue_once(work->connection, "CLOSE scan", NULL);
    /* A reader may be slow between fetches, and it keeps no writer waiting. */
    else if (!work->is_writer)
        connection_queue_once(work->connection, "SET LOCAL idle_in_transaction_session_timeout = '1h'", NULL);
    work->has_cursor = true;
    connection_queue_once(work->connection, declaration.data, values);
    return fetch(transaction);
}

static bool next_row(struct transaction *transaction)
{
    struct work *work = transaction->inner;
    if (work->row + 1 >= work->row_count)
        return work->is_scanning && fetch(transaction);
    work->row++;
    return true;
}

static struct sql_value column(const struct transaction *transaction, int index)
{
    const struct work *work = transaction->inner;
    return work->connection ? connection_value(work->connection, work->row, index)
                            : (struct sql_value){.text = ""};
}

static void end(struct transaction *transaction)
{
    struct schema *schema = transaction->database->inner;
    struct work *work = transaction->inner;
    transaction_run(transaction, "COMMIT", NULL);
    if (work->connection) {
        const struct connection_failure *failure = connection_failure(work->connection);
        if (failure->sql == take_lock && strcmp(failure->sqlstate, SQLSTATE_LOCK_NOT_AVAILABLE) == 0)
            connection_run_after_failure(work->connection, end_frozen_writer,
                                         SQL_VALUES(SQL_INTEGER(schema->lock_number)));
        state_server_give_back(&schema->server, work->connection);
    }
    if (work->is_writer)
        fifo_lock_release(&schema->writer_lock);
    free(work);
}

static int64_t read_version(struct transaction *transaction)
{
    const struct schema *schema = transaction->database->inner;
    if (!transaction_run(transaction,
                         "SELECT 1 FROM pg_tables WHERE schemaname = ?1 AND tablename = 'format'",
                         SQL_VALUES(SQL_TEXT(schema->name))))
        return 0;
    if (transaction_run(transaction, "SELECT version FROM format", NULL))
        return column(transaction, 0).integer;
    transaction_fail(transaction, "its table `format` is empty");
    return 0;
}

/* IF NOT EXISTS would need the right to make a schema, also where the operator has made it. */
static void create_missing_schema(struct transaction *transaction, struct buf *block)
{
    const struct schema *schema = transaction->database->inner;
    const struct sql_value *name = SQL_VALUES(SQL_TEXT(schema->name));
    if (transaction_run(transaction, "SELECT 1 FROM pg_namespace WHERE nspname = ?1", name))
        return;
    if (transaction_run(transaction, advice_for_missing_schema, name))
        transaction_fail(transaction, column(transaction, 0).text);
    else
        buf_printf(block, "CREATE SCHEMA %s; ", schema->name);
}

static void migrate(struct transaction *transaction, const char *script, int version)
{
    const struct work *work = transaction->inner;
    AUTO_BUF struct buf block = buf_with_limit(MEGABYTE);
    buf_append_text(&block, "DO $migration$ BEGIN ");
    if (version == 1) {
        create_missing_schema(transaction, &block);
        buf_append_text(&block, "CREATE TABLE format (version INTEGER PRIMARY KEY); ");
    }
    if (transaction->failure[0])
        return;
    if (buf_printf(&block, "%s; DELETE FROM format; INSERT INTO format VALUES (%d); END $migration$", script,
                   version) < 0) {
        transaction_fail(transaction, strerror(ENOMEM));
        return;
    }
    connection_allow_long_waits(work->connection);
    connection_queue_once(work->connection, "SET LOCAL statement_timeout = '1h'", NULL);
    connection_queue_once(work->connection, block.data, NULL);
    sync_rows(transaction);
}

static int claim_lock(struct database_claim *claim, struct problem *problem)
{
    struct schema *schema = claim->database->inner;
    int r = claims_take(&schema->claims, claim, problem);
    return r == 0 || r == -EAGAIN ? r : database_cannot_use(claim->database, problem->detail, problem);
}

static void release_lock(struct database_claim *claim)
{
    struct schema *schema = claim->database->inner;
    claims_release(&schema->claims, claim);
}

const struct state_engine postgres_engine = {
    .open = open_schema,
    .close = close_schema,
    .begin = begin,
    .run = run,
    .scan = scan,
    .next_row = next_row,
    .column = column,
    .end = end,
    .read_version = read_version,
    .migrate = migrate,
    .claim = claim_lock,
    .release = release_lock,
};
