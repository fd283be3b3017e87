#include "gateway/state/audit.h"

#include "common/clock.h"
#include "common/io.h"

#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

/* In the file's user_version. A change of the tables or of a field's meaning needs a new one, and a
 * migration. */
#define FORMAT_VERSION 1
#define TEXT_OF(number) #number
#define SET_VERSION(number) "PRAGMA user_version = " TEXT_OF(number) ";"

enum {
    BUSY_TIMEOUT_MS = 5000
};

struct audit {
    char path[PATH_MAX];
    sqlite3 *database;
    sqlite3_stmt *put;
    pthread_mutex_t lock;
};

static const char create_tables[] =
    "BEGIN IMMEDIATE;"
    "CREATE TABLE IF NOT EXISTS records (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record TEXT "
    "NOT NULL);" SET_VERSION(FORMAT_VERSION) "COMMIT;";

static int cannot_use(const struct audit *audit, const char *why, struct problem *problem)
{
    return problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "Can't use the audit log %s: %s.", audit->path,
                       why);
}

static int read_version(sqlite3 *database, int *version)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(database, "PRAGMA user_version", -1, &statement, NULL) != SQLITE_OK)
        return SQLITE_ERROR;
    if (sqlite3_step(statement) == SQLITE_ROW)
        *version = sqlite3_column_int(statement, 0);
    return sqlite3_finalize(statement);
}

/* SQLite doesn't wait for its locks while it changes the journal mode. */
static int use_write_ahead_log(sqlite3 *database)
{
    uint64_t deadline_ns = clock_deadline_ns(BUSY_TIMEOUT_MS);
    for (;; usleep(2000)) {
        /* NORMAL: a commit outlives the process at once, and a power cut from the next checkpoint on. */
        int result = sqlite3_exec(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", NULL,
                                  NULL, NULL);
        if (result != SQLITE_BUSY || clock_now_ns() >= deadline_ns)
            return result;
    }
}

static int prepare_for_writing(struct audit *audit, int version)
{
    int result = use_write_ahead_log(audit->database);
    if (result == SQLITE_OK && version == 0)
        result = sqlite3_exec(audit->database, create_tables, NULL, NULL, NULL);
    if (result != SQLITE_OK)
        return result;
    return sqlite3_prepare_v2(audit->database,
                              "INSERT INTO records (id, record) VALUES (?1, ?2) "
                              "ON CONFLICT (id) DO UPDATE SET record = ?2",
                              -1, &audit->put, NULL);
}

static int open_database(struct audit *audit, enum audit_access access, struct problem *problem)
{
    int version = 0;
    int result = sqlite3_open_v2(audit->path, &audit->database, SQLITE_OPEN_READWRITE, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_busy_timeout(audit->database, BUSY_TIMEOUT_MS);
    if (result == SQLITE_OK)
        result = read_version(audit->database, &version);
    if (result == SQLITE_OK && version > FORMAT_VERSION)
        return cannot_use(audit, "a later release of Sluis wrote it", problem);
    if (result == SQLITE_OK && access == AUDIT_WRITE)
        result = prepare_for_writing(audit, version);
    return result == SQLITE_OK ? 0 : cannot_use(audit, sqlite3_errmsg(audit->database), problem);
}

static int find_file(struct audit *audit, const char *state_folder, enum audit_access wanted)
{
    /* With "./" in front, SQLite never takes the path for a URI. */
    if (snprintf(audit->path, PATH_MAX, "%s%s/audit.db", state_folder[0] == '/' ? "" : "./", state_folder) >=
        PATH_MAX)
        return -ENAMETOOLONG;
    if (wanted == AUDIT_READ)
        return checked(access(audit->path, R_OK));
    int r = io_make_folders(state_folder, 0700);
    /* Made here, so that it and the files that SQLite puts beside it are private. */
    if (r == 0)
        r = io_create_file(AT_FDCWD, audit->path, 0600, "", 0);
    return r == -EEXIST ? 0 : r;
}

int audit_open(const char *state_folder, enum audit_access access, struct audit **out,
               struct problem *problem)
{
    struct audit *audit = malloc(sizeof *audit);
    if (!audit)
        return problem_no_memory(problem);
    *audit = (struct audit){.lock = PTHREAD_MUTEX_INITIALIZER};
    int r = find_file(audit, state_folder, access);
    r = r < 0 ? cannot_use(audit, strerror(-r), problem) : open_database(audit, access, problem);
    if (r < 0)
        audit_close(audit);
    else
        *out = audit;
    return r;
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    sqlite3_finalize(audit->put);
    sqlite3_close(audit->database);
    free(audit);
}

static int put_locked(struct audit *audit, const char *id, const char *record, size_t len,
                      struct problem *problem)
{
    /* SQLite would go on writing to a file that nobody can find. */
    int moved = 0;
    sqlite3_file_control(audit->database, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved)
        return cannot_use(audit, "it was moved or deleted", problem);

    int result = sqlite3_bind_text(audit->put, 1, id, -1, SQLITE_STATIC);
    if (result == SQLITE_OK)
        result = sqlite3_bind_text64(audit->put, 2, record, len, SQLITE_STATIC, SQLITE_UTF8);
    if (result == SQLITE_OK)
        result = sqlite3_step(audit->put);
    int r = result == SQLITE_DONE ? 0 : cannot_use(audit, sqlite3_errmsg(audit->database), problem);
    sqlite3_reset(audit->put);
    sqlite3_clear_bindings(audit->put);
    return r;
}

int audit_put(struct audit *audit, const char *id, const char *record, size_t len, struct problem *problem)
{
    struct timespec deadline = clock_timespec(clock_deadline_ns(2 * (uint64_t)BUSY_TIMEOUT_MS));
    if (pthread_mutex_clocklock(&audit->lock, CLOCK_MONOTONIC, &deadline) != 0)
        return cannot_use(audit, "earlier writes are stuck", problem);
    int r = put_locked(audit, id, record, len, problem);
    pthread_mutex_unlock(&audit->lock);
    return r;
}

static int prepare_selection(sqlite3 *database, const struct audit_selection *selection, sqlite3_stmt **out)
{
    const char *sql = selection->id ? "SELECT record FROM records WHERE id = ?1"
                      : selection->newest < 0
                          ? "SELECT record FROM records ORDER BY position"
                          : "SELECT record FROM (SELECT * FROM records ORDER BY position DESC "
                            "LIMIT ?1) ORDER BY position";
    int result = sqlite3_prepare_v2(database, sql, -1, out, NULL);
    if (result != SQLITE_OK || sqlite3_bind_parameter_count(*out) == 0)
        return result;
    return selection->id ? sqlite3_bind_text(*out, 1, selection->id, -1, SQLITE_STATIC)
                         : sqlite3_bind_int64(*out, 1, selection->newest);
}

int64_t audit_each(struct audit *audit, const struct audit_selection *selection,
                   int (*visit)(const char *record, size_t len), struct problem *problem)
{
    sqlite3_stmt *statement = NULL;
    int64_t count = 0;
    int r = 0, result = prepare_selection(audit->database, selection, &statement);
    while (r == 0 && (result == SQLITE_OK || result == SQLITE_ROW) &&
           (result = sqlite3_step(statement)) == SQLITE_ROW) {
        const char *record = (const char *)sqlite3_column_text(statement, 0);
        r = visit(record, (size_t)sqlite3_column_bytes(statement, 0));
        count++;
    }
    if (r < 0)
        count = problem_set(problem, PROBLEM_INTERNAL, "Can't print a record: %s.", strerror(-r));
    else if (result != SQLITE_DONE)
        count = cannot_use(audit, sqlite3_errmsg(audit->database), problem);
    sqlite3_finalize(statement);
    return count;
}
