#include "gateway/state/database.h"

#include "common/clock.h"
#include "common/io.h"

#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    BUSY_TIMEOUT_MS = 5000,
    MOST_STATEMENTS = 48,
    SCRUB_TIMEOUT_MS = 50,
    /* database_tidy does a checkpoint past the first, and a commit past the second. */
    TIDY_JOURNAL_PAGES = 4000,
    MOST_JOURNAL_PAGES = 8000
};

struct database {
    const struct database_format *format;
    char path[PATH_MAX];
    sqlite3 *connection;
    sqlite3 *for_checkpoints; /* opened on first use */
    pthread_mutex_t lock;
    atomic_int journal_pages;
    atomic_bool has_unsynced_commits;
    struct {
        const char *sql;
        sqlite3_stmt *compiled;
    } statements[MOST_STATEMENTS];
};

static int cannot_use(const struct database *database, const char *why, struct problem *problem)
{
    return problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "Can't use %s %s: %s.", database->format->title,
                       database->path, why);
}

static int read_version(sqlite3 *connection, int *version)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(connection, "PRAGMA user_version", -1, &statement, NULL) != SQLITE_OK)
        return SQLITE_ERROR;
    if (sqlite3_step(statement) == SQLITE_ROW)
        *version = sqlite3_column_int(statement, 0);
    return sqlite3_finalize(statement);
}

/* SQLite doesn't wait for its locks while it changes the journal mode. */
static int use_write_ahead_log(sqlite3 *connection)
{
    uint64_t deadline_ns = clock_deadline_ns(BUSY_TIMEOUT_MS);
    for (;; usleep(2000)) {
        int result = sqlite3_exec(connection, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
        if (result != SQLITE_BUSY || clock_now_ns() >= deadline_ns)
            return result;
    }
}

static int create_tables(const struct database *database)
{
    AUTO_BUF struct buf script = buf_with_limit(MEGABYTE);
    if (buf_printf(&script, "BEGIN IMMEDIATE; %s; PRAGMA user_version = %d; COMMIT", database->format->tables,
                   database->format->version) < 0)
        return SQLITE_NOMEM;
    int result = use_write_ahead_log(database->connection);
    return result == SQLITE_OK ? sqlite3_exec(database->connection, script.data, NULL, NULL, NULL) : result;
}

/* Also turns SQLite's own checkpoints off. */
static int note_commit(void *argument, sqlite3 *connection, const char *name, int pages)
{
    (void)connection;
    (void)name;
    struct database *database = argument;
    database->journal_pages = pages;
    database->has_unsynced_commits = true;
    return SQLITE_OK;
}

static int connect_to_file(struct database *database, enum database_access access, struct problem *problem)
{
    const struct database_format *format = database->format;
    int version = 0;
    int result = sqlite3_open_v2(database->path, &database->connection, SQLITE_OPEN_READWRITE, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS);
    if (result == SQLITE_OK)
        sqlite3_wal_hook(database->connection, note_commit, database);
    /* Someone with the file could otherwise have it undo each write from then on. */
    if (result == SQLITE_OK)
        result = sqlite3_db_config(database->connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    if (result == SQLITE_OK)
        result = read_version(database->connection, &version);
    if (result == SQLITE_OK && version > format->version)
        return cannot_use(database, "a later release of Sluis wrote it", problem);
    if (result == SQLITE_OK)
        result = sqlite3_exec(database->connection,
                              format->syncs_each_commit ? "PRAGMA synchronous = FULL"
                                                        : "PRAGMA synchronous = NORMAL",
                              NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_exec(database->connection, "PRAGMA secure_delete = ON", NULL, NULL, NULL);
    if (result == SQLITE_OK && access == DATABASE_CREATE)
        result = version == 0 ? create_tables(database) : use_write_ahead_log(database->connection);
    return result == SQLITE_OK ? 0 : cannot_use(database, sqlite3_errmsg(database->connection), problem);
}

static int find_file(struct database *database, const char *state_folder, enum database_access wanted)
{
    /* With "./" in front, SQLite never takes the path for a URI. */
    if (snprintf(database->path, PATH_MAX, "%s%s/%s", state_folder[0] == '/' ? "" : "./", state_folder,
                 database->format->file) >= PATH_MAX)
        return -ENAMETOOLONG;
    if (wanted == DATABASE_EXISTING)
        return checked(access(database->path, R_OK));
    int r = io_make_folders(state_folder, 0700);
    /* Made here, so that it and the files that SQLite puts beside it are private. */
    if (r == 0)
        r = io_create_file(AT_FDCWD, database->path, 0600, "", 0);
    return r == -EEXIST ? 0 : r;
}

int database_open(const struct state_place *state, const struct database_format *format,
                  enum database_access access, struct database **out, struct problem *problem)
{
    struct database *database = malloc(sizeof *database);
    if (!database)
        return problem_no_memory(problem);
    *database = (struct database){.format = format, .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = find_file(database, state->folder, access);
    r = r < 0 ? cannot_use(database, strerror(-r), problem) : connect_to_file(database, access, problem);
    if (r < 0)
        database_close(database);
    else
        *out = database;
    return r;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < MOST_STATEMENTS; i++)
        sqlite3_finalize(database->statements[i].compiled);
    sqlite3_close(database->for_checkpoints);
    sqlite3_close(database->connection);
    free(database);
}

static bool prepare_checkpoints(struct database *database)
{
    int version = 0;
    if (sqlite3_open_v2(database->path, &database->for_checkpoints, SQLITE_OPEN_READWRITE, NULL) !=
            SQLITE_OK ||
        read_version(database->for_checkpoints, &version) != SQLITE_OK) {
        sqlite3_close(database->for_checkpoints);
        database->for_checkpoints = NULL;
        return false;
    }
    return true;
}

/* With the lock held. Before SQLite 3.51.3, a commit during a checkpoint can corrupt the file, so one
 * connection keeps every process from writing while the other does the checkpoint. */
static void checkpoint(struct database *database)
{
    if ((!database->for_checkpoints && !prepare_checkpoints(database)) ||
        sqlite3_exec(database->connection, "BEGIN IMMEDIATE", NULL, NULL, NULL) != SQLITE_OK)
        return;
    sqlite3_wal_checkpoint_v2(database->for_checkpoints, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
    database->journal_pages = 0;
}

/* SQLite holds no lock on this file, so closing it drops none. */
static int sync_journal(const struct database *database)
{
    char path[PATH_MAX + sizeof "-wal"];
    snprintf(path, sizeof path, "%s-wal", database->path);
    AUTO_CLOSE int fd = checked(open(path, O_RDONLY | O_CLOEXEC));
    return fd < 0 ? fd : checked(fdatasync(fd));
}

int database_tidy(struct database *database, struct problem *problem)
{
    int r = atomic_exchange(&database->has_unsynced_commits, false) ? sync_journal(database) : 0;
    if (r < 0)
        return cannot_use(database, strerror(-r), problem);
    if (database->journal_pages > TIDY_JOURNAL_PAGES) {
        pthread_mutex_lock(&database->lock);
        checkpoint(database);
        pthread_mutex_unlock(&database->lock);
    }
    return 0;
}

bool database_scrub(struct database *database)
{
    pthread_mutex_lock(&database->lock);
    sqlite3_busy_timeout(database->connection, SCRUB_TIMEOUT_MS);
    int result =
        sqlite3_wal_checkpoint_v2(database->connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS);
    pthread_mutex_unlock(&database->lock);
    return result == SQLITE_OK;
}

void transaction_fail(struct transaction *transaction, const char *why)
{
    if (!transaction->failure[0])
        snprintf(transaction->failure, sizeof transaction->failure, "%s", why);
}

static bool succeeded(struct transaction *transaction, int result)
{
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE)
        transaction_fail(transaction, sqlite3_errmsg(transaction->database->connection));
    return !transaction->failure[0];
}

static void end_statement(struct transaction *transaction)
{
    if (!transaction->statement)
        return;
    sqlite3_reset(transaction->statement);
    sqlite3_clear_bindings(transaction->statement);
    transaction->statement = NULL;
}

static sqlite3_stmt *compile(struct transaction *transaction, const char *sql)
{
    struct database *database = transaction->database;
    for (size_t i = 0; i < MOST_STATEMENTS; i++) {
        sqlite3_stmt **compiled = &database->statements[i].compiled;
        if (!*compiled &&
            succeeded(transaction, sqlite3_prepare_v2(database->connection, sql, -1, compiled, NULL)))
            database->statements[i].sql = sql;
        if (!*compiled || database->statements[i].sql == sql)
            return *compiled;
    }
    transaction_fail(transaction, "it has too many statements");
    return NULL;
}

static int bind(sqlite3_stmt *statement, int number, const struct sql_value *value)
{
    if (!value->text)
        return sqlite3_bind_int64(statement, number, value->integer);
    return value->is_binary
               ? sqlite3_bind_blob64(statement, number, value->text, value->len, SQLITE_TRANSIENT)
               : sqlite3_bind_text64(statement, number, value->text, value->len, SQLITE_TRANSIENT,
                                     SQLITE_UTF8);
}

bool transaction_run(struct transaction *transaction, const char *sql, const struct sql_value *values)
{
    end_statement(transaction);
    sqlite3_stmt *statement = transaction->failure[0] ? NULL : compile(transaction, sql);
    if (!statement)
        return false;
    transaction->statement = statement;
    for (int i = 0; values && i < sqlite3_bind_parameter_count(statement); i++)
        succeeded(transaction, bind(statement, i + 1, &values[i]));
    return transaction_next_row(transaction);
}

bool transaction_next_row(struct transaction *transaction)
{
    if (!transaction->statement || transaction->failure[0])
        return false;
    int result = sqlite3_step(transaction->statement);
    if (succeeded(transaction, result) && result == SQLITE_ROW)
        return true;
    end_statement(transaction);
    return false;
}

struct sql_value transaction_column(const struct transaction *transaction, int index)
{
    int64_t integer = sqlite3_column_int64(transaction->statement, index);
    const char *text = (const char *)sqlite3_column_text(transaction->statement, index);
    return (struct sql_value){.text = text ? text : "",
                              .len = (size_t)sqlite3_column_bytes(transaction->statement, index),
                              .integer = integer};
}

struct transaction transaction_begin(struct database *database, enum transaction_kind kind)
{
    struct transaction transaction = {.database = database};
    struct timespec deadline = clock_timespec(clock_deadline_ns(2 * (uint64_t)BUSY_TIMEOUT_MS));
    transaction.holds_lock = pthread_mutex_clocklock(&database->lock, CLOCK_MONOTONIC, &deadline) == 0;
    int moved = 0;
    if (transaction.holds_lock)
        sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    /* SQLite would go on using a file that nobody else can find. */
    if (moved || !transaction.holds_lock)
        transaction_fail(&transaction, moved ? "it was moved or deleted" : "earlier writes are stuck");
    transaction_run(&transaction, kind == TRANSACTION_WRITE ? "BEGIN IMMEDIATE" : "BEGIN", NULL);
    return transaction;
}

int transaction_end(struct transaction *transaction, struct problem *problem)
{
    struct database *database = transaction->database;
    transaction_run(transaction, "COMMIT", NULL);
    if (transaction->holds_lock) {
        if (!sqlite3_get_autocommit(database->connection))
            sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
        if (database->journal_pages > MOST_JOURNAL_PAGES)
            checkpoint(database);
        pthread_mutex_unlock(&database->lock);
    }
    return transaction->failure[0] ? cannot_use(database, transaction->failure, problem) : 0;
}
