#include "gateway/sources/postgres/server.h"

#include "common/clock.h"
#include "gateway/base/pool.h"
#include "gateway/libpq/dial.h"

#include <stdio.h>
#include <sys/random.h>

/* Ends a statement whose gateway has gone. */
#define WATCH_CLIENT "SET LOCAL client_connection_check_interval = 500;"

/* Of the database's own, in a language other than the server's internal one and C. */
#define HAS_IMMUTABLE_FUNCTION \
    " EXISTS (SELECT FROM pg_proc WHERE oid >= 16384 AND provolatile = 'i' AND prolang NOT IN (12, 13))"

enum {
    MAX_CONNECTIONS = 8,
    OLDEST_SERVER = 140000,
    /* The server's own timeout is for when a cancellation doesn't reach it, so it comes second. */
    SERVER_GRACE_MS = 1000
};

struct pg_server {
    const char *url;
    struct pool pool; /* of struct pg_connection */
};

static void destroy_connection(void *connection)
{
    pg_connection_free(connection);
}

int pg_server_new(const char *url, struct pg_server **out, struct problem *problem)
{
    struct pg_server *server = malloc(sizeof *server);
    if (!server || pool_init(&server->pool, MAX_CONNECTIONS, destroy_connection) < 0) {
        free(server);
        return problem_no_memory(problem);
    }
    server->url = url;
    *out = server;
    return 0;
}

void pg_server_free(struct pg_server *server)
{
    if (server)
        pool_done(&server->pool);
    free(server);
}

/* Sets statement_timeout, unless the role's own is stricter. It is rounded up to whole seconds, since
 * pg_stat_statements keeps an entry for each distinct SET. */
static int limit_time(struct pg_connection *connection, const PGresult *own, struct problem *problem)
{
    if (PQntuples(own) != 1 || PQnfields(own) == 0)
        return problem_set(problem, PROBLEM_SOURCE_FAILED, "The server doesn't tell its statement_timeout.");
    long long own_ms = strtoll(PQgetvalue(own, 0, 0), NULL, 10);
    long long limit_ms =
        (clock_ms_until(connection->bounds->deadline_ns) + SERVER_GRACE_MS + 999LL) / 1000 * 1000;
    if (own_ms > 0 && own_ms <= limit_ms)
        return 0;
    char sql[64];
    snprintf(sql, sizeof sql, "SET LOCAL statement_timeout = %lld", limit_ms < INT_MAX ? limit_ms : INT_MAX);
    return pg_command(connection, sql, problem);
}

/* The scanner and the evaluator depend on these settings. They are made with SET, which needs no grant. The
 * time zone stays the database's, since it decides which day an instant falls on. The random seed is set
 * anew, since DISCARD ALL would leave it as the last caller chose. */
static int begin(struct pg_connection *connection, const struct fetch_bounds *bounds, struct problem *problem)
{
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, 0) != sizeof seed)
        return problem_set(problem, PROBLEM_INTERNAL, "The gateway has no random numbers.");
    char sql[1024];
    snprintf(sql, sizeof sql,
             "BEGIN READ ONLY; SET LOCAL search_path = pg_catalog; SET LOCAL client_encoding = UTF8;"
             "SET LOCAL standard_conforming_strings = on; SET LOCAL DateStyle = ISO;"
             "SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3; SET LOCAL jit = off;"
             "SET LOCAL bytea_output = hex; SET LOCAL client_min_messages = error; %s"
             "SELECT (extract(epoch FROM current_setting('statement_timeout')::interval) * 1000)::int8,"
             " setseed(%.17f), pg_backend_pid()",
             connection->watches_client ? WATCH_CLIENT : "", (double)seed / (double)UINT64_MAX);
    pg_connection_enter(connection, bounds);
    AUTO_RESULT PGresult *own_timeout = NULL;
    int r = pg_command_result(connection, sql, &own_timeout, problem);
    if (r == 0)
        r = limit_time(connection, own_timeout, problem);
    /* A pooler tells its clients a process id of its own making. */
    connection->prepared.is_possible =
        r == 0 && PQnfields(own_timeout) == 3 &&
        strtol(PQgetvalue(own_timeout, 0, 2), NULL, 10) == PQbackendPID(connection->libpq);
    if (r < 0 && problem->code == PROBLEM_INVALID_SQL)
        problem->code = PROBLEM_SOURCE_FAILED;
    return r;
}

/* A server on Windows refuses to watch its client. Its statements still end by cancellation or timeout. */
static int begin_first(struct pg_connection *connection, const struct fetch_bounds *bounds,
                       struct problem *problem)
{
    connection->watches_client = true;
    int r = begin(connection, bounds, problem);
    if (r == 0 || !connection->sqlstate[0] || connection->is_running)
        return r;
    connection->watches_client = false;
    struct problem ignored;
    return pg_command(connection, "ROLLBACK", &ignored) < 0 ? r : begin(connection, bounds, problem);
}

static int connect_anew(struct pg_server *server, const struct fetch_bounds *bounds, struct permit **permit,
                        struct pg_connection **out, struct problem *problem)
{
    PGconn *libpq = NULL;
    int r = pg_dial(server->url, permit, bounds->cancel_fd, bounds->deadline_ns, &libpq, problem);
    if (r < 0)
        return r == -ETIMEDOUT || r == -ECANCELED ? pg_wait_problem(r, bounds, problem) : r;
    struct pg_connection *connection = NULL;
    r = pg_connection_new(libpq, &connection, problem);
    if (r == 0 && PQserverVersion(connection->libpq) < OLDEST_SERVER)
        r = problem_set(problem, PROBLEM_SOURCE_FAILED, "The server is older than PostgreSQL %d.",
                        OLDEST_SERVER / 10000);
    if (r == 0)
        r = begin_first(connection, bounds, problem);
    if (r == 0) {
        *out = connection;
        return 0;
    }
    if (connection)
        pg_connection_free(connection);
    return r;
}

static int take_connection(struct pg_server *server, const struct fetch_bounds *bounds,
                           struct permit **permit, struct pg_connection **out, struct problem *problem)
{
    for (struct pg_connection *connection; (connection = pool_take_idle(&server->pool));) {
        if (begin(connection, bounds, problem) == 0) {
            *out = connection;
            return 0;
        }
        /* The server may have closed the idle connection, or restarted, so try the next. */
        pg_connection_free(connection);
        if (problem->code != PROBLEM_SOURCE_FAILED)
            return PROBLEM;
    }
    return connect_anew(server, bounds, permit, out, problem);
}

int pg_server_begin(struct pg_server *server, const struct fetch_bounds *bounds, struct pg_connection **out,
                    struct problem *problem)
{
    AUTO(permit_release) struct permit *permit = NULL;
    if (fetch_acquire(server->pool.in_use, bounds, &permit, problem) < 0 ||
        take_connection(server, bounds, &permit, out, problem) < 0)
        return PROBLEM;
    (*out)->permit = permit_move(&permit);
    return 0;
}

/* Does what DISCARD ALL does, but for dropping statements and plans. False if that isn't enough: if a
 * function has prepared or dropped a statement, or if under rules an immutable function could have left one
 * caller's data in another function's plan. */
static bool reset_keeping_plans(struct pg_connection *connection)
{
    char sql[1024];
    snprintf(sql, sizeof sql,
             "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; UNLISTEN *; DISCARD TEMP; DISCARD "
             "SEQUENCES;"
             "SET LOCAL search_path = pg_catalog, pg_temp; SELECT pg_advisory_unlock_all(); SELECT FROM "
             "pg_prepared_statement()"
             " HAVING count(*) = %zu AND NOT bool_or(from_sql) %s",
             connection->prepared.count, connection->rules ? "AND NOT" HAS_IMMUTABLE_FUNCTION : "");
    AUTO_RESULT PGresult *is_clean = NULL;
    struct problem ignored;
    return pg_command_result(connection, sql, &is_clean, &ignored) == 0 && PQntuples(is_clean) == 1;
}

static bool reset(struct pg_connection *connection)
{
    struct problem ignored;
    if (pg_command(connection, "ROLLBACK", &ignored) < 0)
        return false;
    if (connection->prepared.count > 0 && reset_keeping_plans(connection))
        return true;
    connection->prepared.count = 0;
    return !connection->is_running && pg_command(connection, "DISCARD ALL", &ignored) == 0;
}

void pg_server_end(struct pg_server *server, struct pg_connection *connection)
{
    AUTO(permit_release) struct permit *permit = permit_move(&connection->permit);
    if (connection->is_running) {
        pg_cancel(connection->libpq, &permit);
        pg_connection_free(connection);
        return;
    }
    if (connection->must_close || !reset(connection) || connection->must_close) {
        pg_connection_free(connection);
    } else {
        pg_connection_leave(connection);
        pool_put_idle(&server->pool, connection);
    }
}
