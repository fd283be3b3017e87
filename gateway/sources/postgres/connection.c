/* libpq holds each row or error whole, however large, and reads for as long as bytes come. So its socket is
 * swapped for one of a pair, and it gets the server's bytes, encrypted or not, in counted portions. */
#include "gateway/sources/postgres/connection.h"

#include "gateway/base/wait.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    PORTION_BYTES = 32 * 1024,
    /* A row is in libpq's buffer, in its result, converted, and in two batches of the table. libpq makes as
     * many copies of an error. */
    COPIES_OF_A_MESSAGE = 8,
    /* Small rows are in the table's batches alone, where a NULL grows most. */
    BATCH_GROWTH = 3,
    BATCHES_MAX_BYTES = 20 << 20,
    NAME_BYTES = 32,
    STRAY_KEPT_MB = 2,
    STRAY_MAX_MB = 8,
    INPUT_BYTES_PER_STRAY_BYTE = 16 /* what TLS adds to rows counts as stray */
};

int pg_wait_problem(int error, const struct fetch_bounds *bounds, struct problem *problem)
{
    if (error == -ECANCELED)
        return problem_set(problem, PROBLEM_CANCELLED, "The run was cancelled.");
    if (error != -ETIMEDOUT)
        return problem_set(problem, PROBLEM_SOURCE_FAILED, "The connection failed: %s.", strerror(-error));
    problem_set(problem, PROBLEM_SOURCE_TIMEOUT,
                "The database took longer than the fetch_timeout_ms limit of %" PRIu64 ".",
                bounds->timeout_ms);
    return problem_hint(problem, "Ask for less: filter the rows, or aggregate them.");
}

int pg_message_too_large(struct problem *problem)
{
    problem_set(problem, PROBLEM_INPUT_TOO_LARGE,
                "One row is larger than %d MB, or an error or the notices between two rows are.",
                PG_MESSAGE_MAX_MB);
    return problem_hint(problem, "Select fewer columns, or part of a long value.");
}

int pg_unreadable_answer(struct problem *problem)
{
    return problem_set(problem, PROBLEM_SOURCE_FAILED, "The server's answer can't be read.");
}

static int interpose(struct pg_connection *connection)
{
    int own = PQsocket(connection->libpq), pair[2];
    connection->server_fd = fcntl(own, F_DUPFD_CLOEXEC, 0);
    if (connection->server_fd < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return negative_errno();
    connection->relay_fd = pair[0];
    int r = checked(dup3(pair[1], own, O_CLOEXEC));
    close(pair[1]);
    return r;
}

static uint64_t smaller(uint64_t left, uint64_t right)
{
    return left < right ? left : right;
}

void pg_claim_buffers(struct pg_connection *connection, uint64_t more, uint64_t message_bytes)
{
    struct pg_holdings *holdings = &connection->holdings;
    holdings->relayed_bytes += more;
    if (message_bytes > holdings->largest_bytes)
        holdings->largest_bytes = message_bytes;
    connection->must_close |= message_bytes > MEGABYTE;
    buffer_claim_raise(&holdings->claim, &holdings->claimed_bytes,
                       COPIES_OF_A_MESSAGE * holdings->largest_bytes +
                           smaller(BATCH_GROWTH * holdings->relayed_bytes, BATCHES_MAX_BYTES) +
                           holdings->stray_bytes);
}

/* The bytes in which the server sent a result's rows, or an error's or a notice's fields. */
static uint64_t wire_bytes(const PGresult *result)
{
    uint64_t bytes = 0;
    for (int row = 0, rows = PQntuples(result), columns = PQnfields(result); row < rows; row++) {
        bytes += PG_MESSAGE_HEAD_BYTES + sizeof(uint16_t);
        for (int column = 0; column < columns; column++)
            bytes += sizeof(uint32_t) + (uint64_t)PQgetlength(result, row, column);
    }
    if (!PQresultErrorField(result, PG_DIAG_SEVERITY))
        return bytes;
    for (const char *code = "SVCMDHPpqWstcdnFLR"; *code; code++) {
        const char *field = PQresultErrorField(result, *code);
        bytes += field ? strlen(field) + 2 : 0;
    }
    return bytes + PG_MESSAGE_HEAD_BYTES + 1;
}

static void account_for(struct pg_connection *connection, const PGresult *result)
{
    connection->holdings.stray_bytes -= smaller(wire_bytes(result), connection->holdings.stray_bytes);
}

/* A domain's CHECK can have statements of its own parsed. The caller's is finished after those. */
static void take_notice(void *context, const PGresult *notice)
{
    struct pg_connection *connection = context;
    account_for(connection, notice);
    const char *title = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(notice, PG_DIAG_MESSAGE_DETAIL);
    if (!connection->tree || !title || !detail || strcmp(title, "parse tree:") != 0)
        return;
    buf_truncate(connection->tree, 0);
    buf_append_text(connection->tree, detail);
}

int pg_connection_new(PGconn *libpq, struct pg_connection **out, struct problem *problem)
{
    struct pg_connection *connection = malloc(sizeof *connection);
    if (!connection) {
        PQfinish(libpq);
        return problem_no_memory(problem);
    }
    *connection = (struct pg_connection){.libpq = libpq, .server_fd = -1, .relay_fd = -1};
    PQsetNoticeReceiver(libpq, take_notice, connection);
    int r = PQsetnonblocking(libpq, true) < 0 ? -EIO : interpose(connection);
    if (r < 0) {
        pg_connection_free(connection);
        return problem_set(problem, PROBLEM_INTERNAL, "A connection can't be set up: %s.", strerror(-r));
    }
    *out = connection;
    return 0;
}

void pg_connection_free(struct pg_connection *connection)
{
    PQfinish(connection->libpq);
    /* PQfinish wrote its Terminate message to the relay, and the server logs an error unless it gets that. */
    char terminate_message[256];
    ssize_t len = connection->relay_fd < 0
                      ? 0
                      : read(connection->relay_fd, terminate_message, sizeof terminate_message);
    if (len > 0)
        send(connection->server_fd, terminate_message, (size_t)len, MSG_NOSIGNAL | MSG_DONTWAIT);
    close_fd(&connection->server_fd);
    close_fd(&connection->relay_fd);
    pg_connection_leave(connection);
    free(connection);
}

void pg_connection_enter(struct pg_connection *connection, const struct fetch_bounds *bounds)
{
    connection->bounds = bounds;
    connection->holdings.claim.allowance = bounds->allowance;
}

void pg_connection_leave(struct pg_connection *connection)
{
    connection->prepared.is_wanted = false;
    connection->rules = NULL;
    buf_free(&connection->search_path);
    buffer_claim_end(&connection->holdings.claim);
    connection->holdings = (struct pg_holdings){.stray_bytes = connection->holdings.stray_bytes};
}

int pg_relay_to_server(struct pg_connection *connection)
{
    const struct fetch_bounds *bounds = connection->bounds;
    char portion[PORTION_BYTES];
    for (size_t sent = 0;;) {
        int unsent = PQflush(connection->libpq);
        ssize_t len = read(connection->relay_fd, portion, sizeof portion);
        if (len <= 0)
            return unsent == 0 ? 0 : -EPIPE;
        sent += (size_t)len;
        pg_claim_buffers(connection, (size_t)len, sent);
        int r = wait_send_all(connection->server_fd, portion, (size_t)len, bounds->cancel_fd,
                              bounds->deadline_ns);
        if (r < 0)
            return r;
    }
}

int pg_read_from_server(const struct pg_connection *connection, char *out, size_t room)
{
    const struct fetch_bounds *bounds = connection->bounds;
    int r = wait_for(connection->server_fd, POLLIN, bounds->cancel_fd, bounds->deadline_ns);
    if (r < 0)
        return r;
    int len = checked(recv(connection->server_fd, out, room, MSG_DONTWAIT));
    return len > 0 ? len : len == -EAGAIN || len == -EINTR ? 0 : -ECONNRESET;
}

int pg_relay_from_server(struct pg_connection *connection)
{
    const struct fetch_bounds *bounds = connection->bounds;
    char portion[PORTION_BYTES];
    int len = pg_read_from_server(connection, portion, sizeof portion);
    if (len <= 0)
        return len;
    int r = wait_send_all(connection->relay_fd, portion, (size_t)len, bounds->cancel_fd, bounds->deadline_ns);
    return r < 0 ? r : len;
}

/* Lets libpq read all that was relayed, or until it has a result. */
static int digest(PGconn *libpq)
{
    /* TLS may hold back the rest of a record, so one more read follows the last byte. */
    for (int empty_reads = 0; empty_reads < 2 && PQisBusy(libpq);) {
        int waiting = 0;
        if (!PQconsumeInput(libpq) || ioctl(PQsocket(libpq), FIONREAD, &waiting) < 0)
            return -ECONNRESET;
        empty_reads += waiting == 0;
        /* Nothing listens, but libpq would queue whatever the server notifies. */
        for (PGnotify *notification; (notification = PQnotifies(libpq));)
            PQfreemem(notification);
    }
    return 0;
}

int pg_count_stray_bytes(struct pg_connection *connection, uint64_t more, struct problem *problem)
{
    uint64_t stray_bytes = connection->holdings.stray_bytes += more;
    uint64_t input_bytes = connection->input ? connection->input->bytes : 0;
    connection->must_close |= stray_bytes > STRAY_KEPT_MB * MEGABYTE;
    if (stray_bytes <= STRAY_MAX_MB * MEGABYTE + input_bytes / INPUT_BYTES_PER_STRAY_BYTE)
        return 0;
    return problem_set(problem, PROBLEM_SOURCE_FAILED,
                       "The server sent more than %d MB that is no row, error or notice.", STRAY_MAX_MB);
}

/* `*out` is NULL after a statement's last result. */
static int next_result(struct pg_connection *connection, PGresult **out, struct problem *problem)
{
    for (size_t received = 0; PQisBusy(connection->libpq);) {
        int r = digest(connection->libpq);
        if (r == 0 && PQisBusy(connection->libpq) && (r = pg_relay_to_server(connection)) == 0)
            r = pg_relay_from_server(connection);
        if (r < 0)
            return pg_wait_problem(r, connection->bounds, problem);
        received += (size_t)r;
        connection->holdings.stray_bytes += (size_t)r;
        pg_claim_buffers(connection, (size_t)r, received);
        if (received > PG_MESSAGE_MAX_MB * MEGABYTE)
            return pg_message_too_large(problem);
    }
    AUTO_RESULT PGresult *result = PQgetResult(connection->libpq);
    connection->is_running = result != NULL;
    account_for(connection, result);
    if (pg_count_stray_bytes(connection, 0, problem) < 0)
        return PROBLEM;
    *out = result;
    result = NULL;
    return 0;
}

int pg_report_error(struct pg_connection *connection, const struct pg_server_error *error,
                    struct problem *problem)
{
    if (!error->sqlstate || !error->message)
        return pg_unreadable_answer(problem);
    snprintf(connection->sqlstate, sizeof connection->sqlstate, "%s", error->sqlstate);
    long characters = error->position ? strtol(error->position, NULL, 10) : 0;
    connection->error_position = characters > 0 && characters < INT_MAX ? (int)characters : 0;
    connection->failed_in_function = error->has_context;
    return problem_set(problem, PROBLEM_INVALID_SQL, "%s", error->message);
}

static int report(struct pg_connection *connection, const PGresult *result, struct problem *problem)
{
    const struct pg_server_error error = {.sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE),
                                          .message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY),
                                          .position = PQresultErrorField(result, PG_DIAG_STATEMENT_POSITION),
                                          .has_context = PQresultErrorField(result, PG_DIAG_CONTEXT) != NULL};
    return pg_report_error(connection, &error, problem);
}

void pg_learn_transaction_status(struct pg_connection *connection)
{
    struct problem ignored;
    /* An empty statement is allowed in a failed transaction, and the answer to any tells the status. */
    bool is_answering = PQsendQuery(connection->libpq, "") && pg_relay_to_server(connection) == 0;
    while (is_answering && connection->is_running) {
        AUTO_RESULT PGresult *result = NULL;
        is_answering = next_result(connection, &result, &ignored) == 0;
    }
}

/* Reads to the statement's end, starting from `first` unless that is NULL. `out` may be NULL. */
static int finish(struct pg_connection *connection, PGresult *first, PGresult **out, struct problem *problem)
{
    AUTO_RESULT PGresult *last = first;
    for (;;) {
        ExecStatusType status = last ? PQresultStatus(last) : PGRES_COMMAND_OK;
        bool has_failed = status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK;
        PGresult *next = NULL;
        int r = next_result(connection, &next, problem);
        if (has_failed) {
            PQclear(next);
            return report(connection, last, problem);
        }
        if (r < 0)
            return r;
        if (!next)
            break;
        PQclear(last);
        last = next;
    }
    if (out) {
        *out = last;
        last = NULL;
    }
    return 0;
}

/* Relays what a PQsend function has queued. `is_sent` is that function's result. */
static int start(struct pg_connection *connection, int is_sent, struct problem *problem)
{
    connection->sqlstate[0] = '\0';
    connection->is_running = true;
    int r = is_sent ? pg_relay_to_server(connection) : -EPIPE;
    return r < 0 ? pg_wait_problem(r, connection->bounds, problem) : 0;
}

/* Prepares the statement under `name`, unless it is so already. */
static int prepare_once(struct pg_connection *connection, const struct pg_statement *statement,
                        char name[static NAME_BYTES], struct problem *problem)
{
    struct pg_prepared *prepared = &connection->prepared;
    struct sha256_hex digest;
    if (sha256_of(statement->sql, strlen(statement->sql), &digest) < 0)
        return problem_no_memory(problem);
    size_t i = 0;
    while (i < prepared->count && !sha256_equal(&prepared->digests[i], &digest))
        i++;
    snprintf(name, NAME_BYTES, "sluis_%zu", i);
    if (i < prepared->count)
        return 0;
    int is_sent = PQsendPrepare(connection->libpq, name, statement->sql, statement->count, statement->types);
    if (start(connection, is_sent, problem) < 0 || finish(connection, NULL, NULL, problem) < 0)
        return PROBLEM;
    prepared->digests[prepared->count++] = digest;
    return 0;
}

static int start_statement(struct pg_connection *connection, const struct pg_statement *statement,
                           struct problem *problem)
{
    const struct pg_prepared *prepared = &connection->prepared;
    if (prepared->is_possible && prepared->is_wanted && prepared->count < PG_MAX_PREPARED) {
        char name[NAME_BYTES];
        if (prepare_once(connection, statement, name, problem) < 0)
            return PROBLEM;
        return start(
            connection,
            PQsendQueryPrepared(connection->libpq, name, statement->count, statement->values, NULL, NULL, 0),
            problem);
    }
    int is_sent = PQsendQueryParams(connection->libpq, statement->sql, statement->count, statement->types,
                                    statement->values, NULL, NULL, 0);
    return start(connection, is_sent, problem);
}

int pg_command_result(struct pg_connection *connection, const char *sql, PGresult **out,
                      struct problem *problem)
{
    int r = start(connection, PQsendQuery(connection->libpq, sql), problem);
    return r < 0 ? r : finish(connection, NULL, out, problem);
}

int pg_command(struct pg_connection *connection, const char *sql, struct problem *problem)
{
    return pg_command_result(connection, sql, NULL, problem);
}

int pg_parse(struct pg_connection *connection, const struct pg_statement *statement, struct problem *problem)
{
    int is_sent = PQsendPrepare(connection->libpq, "", statement->sql, statement->count, statement->types);
    int r = start(connection, is_sent, problem);
    return r < 0 ? r : finish(connection, NULL, NULL, problem);
}

int pg_query(struct pg_connection *connection, const struct pg_statement *statement, PGresult **out,
             struct problem *problem)
{
    int r = start_statement(connection, statement, problem);
    return r < 0 ? r : finish(connection, NULL, out, problem);
}

int pg_start_rows(struct pg_connection *connection, const struct pg_statement *statement,
                  struct problem *problem)
{
    int r = start_statement(connection, statement, problem);
    if (r == 0 && !PQsetSingleRowMode(connection->libpq))
        return problem_set(problem, PROBLEM_INTERNAL, "libpq won't stream the rows.");
    return r;
}

int pg_next_row(struct pg_connection *connection, PGresult **row, struct problem *problem)
{
    PGresult *result = NULL;
    if (next_result(connection, &result, problem) < 0)
        return PROBLEM;
    if (!result)
        return problem_set(problem, PROBLEM_SOURCE_FAILED, "The rows have no end.");
    if (PQresultStatus(result) != PGRES_SINGLE_TUPLE)
        return finish(connection, result, NULL, problem);
    *row = result;
    return 1;
}
