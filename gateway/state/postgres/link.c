#include "gateway/state/postgres/link.h"

#include "common/clock.h"
#include "common/utf8.h"
#include "gateway/sources/postgres/dial.h"
#include "gateway/sources/postgres/type_oid.h"
#include "gateway/state/postgres/dialect.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

enum {
    CONNECT_MS = 5000,
    /* Past the server's own limits, whose errors say more. */
    EXCHANGE_MS = 12000,
    LONG_EXCHANGE_MS = 3600 * 1000,
    /* TLS can hold bytes of which poll knows nothing. */
    LOOK_AGAIN_MS = 20,
    MOST_STATEMENTS = 64,
    MOST_VALUES = 32,
    MOST_QUEUED = 128,
    /* libpq copies what is queued, and never shrinks its buffers. */
    MOST_QUEUED_BYTES = MEGABYTE,
    GROWN_BYTES = 8 * MEGABYTE
};

struct parameters {
    int count;
    Oid types[MOST_VALUES];
    const char *data[MOST_VALUES];
    int lengths[MOST_VALUES], formats[MOST_VALUES];
    uint64_t integers[MOST_VALUES];
};

struct statement {
    const char *sql;
    int count;
    Oid types[MOST_VALUES];
};

struct link {
    PGconn *libpq;
    PGresult *last;
    uint64_t patience_ms;
    struct link_failure failure;
    const char *queued[MOST_QUEUED]; /* for each answer that is due */
    size_t queued_count, queued_bytes;
    bool has_grown;
    struct statement statements[MOST_STATEMENTS];
    size_t statement_count;
    char digits[MOST_VALUES][24];
};

/* A thread that connects may still be in OpenSSL when a command exits, so OpenSSL mustn't clean up then. Only
 * its first use can say so, which may come before the state is opened. */
__attribute__((constructor)) static void keep_openssl_at_exit(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

const char *link_prepare_url(const char *url, struct buf *out)
{
    pg_forget_environment();
    const char *fault = pg_url_fault(url);
    if (fault)
        return fault;
    const char *authority = strchr(url, '/') + 2;
    const char *query = strchr(authority + strcspn(authority, "@/"), '?');
    const char *joint = !query ? "?" : strchr("?&", url[strlen(url) - 1]) ? "" : "&";
    /* libpq then refuses a standby, and of several hosts finds the primary. */
    return buf_printf(out, "%s%starget_session_attrs=read-write", url, joint) < 0 ? "is too long" : NULL;
}

static void fail(struct link *link, const char *why)
{
    if (link->failure.text[0])
        return;
    why = why[0] ? why : "the connection failed";
    snprintf(link->failure.text, sizeof link->failure.text, "%.*s", (int)strcspn(why, "\n"), why);
}

static bool succeeded(struct link *link, bool is_done)
{
    if (!is_done)
        fail(link, PQerrorMessage(link->libpq));
    return is_done;
}

int link_open(const char *url, int slots, struct link **out, struct problem *problem)
{
    struct link *link = calloc(1, sizeof *link);
    if (!link) {
        eventfd_write(slots, 1);
        return problem_no_memory(problem);
    }
    const struct fetch_bounds bounds = {.deadline_ns = clock_deadline_ns(CONNECT_MS), .cancel_fd = -1};
    if (pg_dial(url, slots, &bounds, &link->libpq, problem) < 0) {
        free(link);
        return problem->code == PROBLEM_SOURCE_TIMEOUT
                   ? problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "the server can't be reached in time")
                   : PROBLEM;
    }
    link->patience_ms = EXCHANGE_MS;
    succeeded(link, PQsetnonblocking(link->libpq, true) == 0 && PQenterPipelineMode(link->libpq));
    /* Any other encoding would change or refuse some texts. */
    const char *encoding = PQparameterStatus(link->libpq, "server_encoding");
    if (!encoding || (strcmp(encoding, "UTF8") != 0 && strcmp(encoding, "SQL_ASCII") != 0))
        fail(link, "the database's encoding isn't UTF8");
    *out = link;
    return 0;
}

void link_close(struct link *link)
{
    if (!link)
        return;
    PQclear(link->last);
    PQfinish(link->libpq);
    free(link);
}

static Oid type_of(const struct sql_value *value)
{
    return !value->text ? OID_INT8 : value->is_binary ? OID_BYTEA : OID_TEXT;
}

/* The server would refuse it, and so a caller's odd name would pass for a fault of the state. As NULL it
 * equals nothing, and no column takes it. */
static bool is_unstorable(const struct sql_value *value)
{
    return !value->is_binary &&
           (memchr(value->text, '\0', value->len) || !utf8_is_valid(value->text, value->len));
}

static bool bind(struct link *link, const struct sql_value *values, int count, struct parameters *out)
{
    if (count > MOST_VALUES || (count > 0 && !values)) {
        fail(link, "a statement has too many parameters");
        return false;
    }
    out->count = count;
    for (int i = 0; i < count; i++) {
        const struct sql_value *value = &values[i];
        if (value->len > INT_MAX) {
            fail(link, "a value is too large");
            return false;
        }
        out->types[i] = type_of(value);
        out->formats[i] = 1;
        out->integers[i] = htobe64((uint64_t)value->integer);
        out->lengths[i] = (int)(value->text ? value->len : sizeof out->integers[i]);
        out->data[i] = !value->text           ? (const char *)&out->integers[i]
                       : is_unstorable(value) ? NULL
                                              : value->text;
        link->queued_bytes += value->len;
    }
    return true;
}

/* Leaves room for two more: a statement, and its compilation. */
static bool can_queue(struct link *link)
{
    if (link->queued_count + 2 > MOST_QUEUED || link->queued_bytes > MOST_QUEUED_BYTES)
        link_exchange(link);
    return !link->failure.text[0];
}

static void note_queued(struct link *link, const char *sql, bool is_sent)
{
    if (succeeded(link, is_sent))
        link->queued[link->queued_count++] = sql;
}

static bool translate(struct link *link, const char *sql, const struct sql_value *values, struct buf *text,
                      struct parameters *parameters)
{
    int count = dialect_translate(sql, text);
    if (text->error < 0)
        fail(link, strerror(-text->error));
    return text->error == 0 && bind(link, values, count, parameters);
}

void link_queue_once(struct link *link, const char *sql, const struct sql_value *values)
{
    AUTO_BUF struct buf text = buf_with_limit(MEGABYTE);
    struct parameters bound;
    if (can_queue(link) && translate(link, sql, values, &text, &bound))
        note_queued(link, NULL,
                    PQsendQueryParams(link->libpq, buf_text(&text), bound.count, bound.types, bound.data,
                                      bound.lengths, bound.formats, 1));
}

static bool fits(const struct statement *statement, const char *sql, const struct sql_value *values)
{
    bool is_same = statement->sql == sql && (values || statement->count == 0);
    for (int i = 0; is_same && i < statement->count; i++)
        is_same = statement->types[i] == type_of(&values[i]);
    return is_same;
}

static bool compile(struct link *link, const char *name, const char *sql, const struct sql_value *values,
                    struct parameters *bound)
{
    AUTO_BUF struct buf text = buf_with_limit(MEGABYTE);
    if (link->statement_count == MOST_STATEMENTS)
        fail(link, "it has too many statements");
    if (link->failure.text[0] || !translate(link, sql, values, &text, bound))
        return false;
    struct statement *statement = &link->statements[link->statement_count++];
    *statement = (struct statement){.sql = sql, .count = bound->count};
    memcpy(statement->types, bound->types, (size_t)bound->count * sizeof *bound->types);
    note_queued(link, sql, PQsendPrepare(link->libpq, name, buf_text(&text), bound->count, bound->types));
    return !link->failure.text[0];
}

void link_queue(struct link *link, const char *sql, const struct sql_value *values)
{
    if (!can_queue(link))
        return;
    size_t at = 0;
    while (at < link->statement_count && !fits(&link->statements[at], sql, values))
        at++;
    char name[24];
    snprintf(name, sizeof name, "s%zu", at);
    struct parameters bound;
    if (at < link->statement_count ? bind(link, values, link->statements[at].count, &bound)
                                   : compile(link, name, sql, values, &bound))
        note_queued(
            link, sql,
            PQsendQueryPrepared(link->libpq, name, bound.count, bound.data, bound.lengths, bound.formats, 1));
}

/* Until PQgetResult won't block. */
static bool await_result(struct link *link, uint64_t deadline_ns)
{
    while (PQisBusy(link->libpq)) {
        int unsent = PQflush(link->libpq), left_ms = clock_ms_until(deadline_ns);
        if (left_ms == 0)
            fail(link, "the server didn't answer in time");
        if (left_ms == 0 || !succeeded(link, unsent >= 0))
            return false;
        struct pollfd watched = {.fd = PQsocket(link->libpq), .events = unsent ? POLLIN | POLLOUT : POLLIN};
        /* The flush may have read the answer. */
        if (PQisBusy(link->libpq))
            poll(&watched, 1, left_ms < LOOK_AGAIN_MS ? left_ms : LOOK_AGAIN_MS);
        if (!succeeded(link, PQconsumeInput(link->libpq)))
            return false;
    }
    return succeeded(link, PQstatus(link->libpq) == CONNECTION_OK);
}

static void note_refusal(struct link *link, const PGresult *result, const char *sql)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    /* Not the detail, which quotes rows. */
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (link->failure.text[0])
        return;
    fail(link, message ? message : PQerrorMessage(link->libpq));
    snprintf(link->failure.sqlstate, sizeof link->failure.sqlstate, "%s", sqlstate ? sqlstate : "");
    link->failure.sql = sql;
}

/* Each statement's result is followed by NULL, and the last by the end of the pipeline. */
static void read_results(struct link *link)
{
    uint64_t deadline_ns = clock_deadline_ns(link->patience_ms);
    for (size_t at = 0; at <= link->queued_count && await_result(link, deadline_ns);) {
        PGresult *result = PQgetResult(link->libpq);
        if (!result) {
            at++;
            continue;
        }
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_PIPELINE_SYNC) {
            PQclear(result);
            return;
        }
        if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
            note_refusal(link, result, at < link->queued_count ? link->queued[at] : NULL);
        link->has_grown |= PQresultMemorySize(result) > GROWN_BYTES;
        PQclear(link->last);
        link->last = result;
    }
    fail(link, "the server's answer can't be read");
}

int link_exchange(struct link *link)
{
    PQclear(link->last);
    link->last = NULL;
    if (!link->failure.text[0] && succeeded(link, PQpipelineSync(link->libpq)))
        read_results(link);
    link->has_grown |= link->queued_bytes > GROWN_BYTES;
    link->queued_count = link->queued_bytes = 0;
    return link->failure.text[0] ? 0 : PQntuples(link->last);
}

static int64_t read_big_endian(const char *bytes, size_t len)
{
    uint64_t value = len > 0 && (bytes[0] & 0x80) ? UINT64_MAX : 0;
    for (size_t i = 0; i < len; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return (int64_t)value;
}

/* What sum() gives. In 16 bits each: a count, the first digit's power of 10,000, a sign, a scale, and the
 * digits. */
static int64_t read_numeric(const char *bytes, size_t len)
{
    uint64_t value = 0;
    int64_t power = len < 8 ? -1 : read_big_endian(bytes + 2, 2);
    for (size_t at = 8; power >= 0; at += 2, power--)
        value = value * 10000 + (at + 2 <= len ? (uint64_t)read_big_endian(bytes + at, 2) : 0);
    return (int64_t)(len >= 8 && bytes[4] ? -value : value);
}

struct sql_value link_value(struct link *link, int row, int column)
{
    const PGresult *result = link->last;
    if (row >= PQntuples(result) || column >= PQnfields(result) || PQgetisnull(result, row, column))
        return (struct sql_value){.text = ""};
    struct sql_value value = {.text = PQgetvalue(result, row, column),
                              .len = (size_t)PQgetlength(result, row, column)};
    Oid type = PQftype(result, column);
    if (type == OID_NUMERIC)
        value.integer = read_numeric(value.text, value.len);
    else if (type == OID_INT8 || type == OID_INT4 || type == OID_INT2 || type == OID_BOOL)
        value.integer = read_big_endian(value.text, value.len);
    else
        return value;
    char *digits = link->digits[column % MOST_VALUES];
    value.len = (size_t)snprintf(digits, sizeof link->digits[0], "%" PRId64, value.integer);
    value.text = digits;
    return value;
}

void link_allow_long_waits(struct link *link)
{
    link->patience_ms = LONG_EXCHANGE_MS;
}

const struct link_failure *link_failure(const struct link *link)
{
    return &link->failure;
}

void link_last_word(struct link *link, const char *sql, const struct sql_value *values)
{
    const struct link_failure failure = link->failure;
    link->failure = (struct link_failure){0};
    link_queue_once(link, "ROLLBACK", NULL);
    link_queue_once(link, sql, values);
    link_exchange(link);
    link->failure = failure;
}

bool link_is_reusable(const struct link *link)
{
    /* A server speaks unasked when it is about to hang up. */
    struct pollfd watched = {.fd = PQsocket(link->libpq), .events = POLLIN};
    return !link->failure.text[0] && !link->has_grown && link->patience_ms == EXCHANGE_MS &&
           link->queued_count == 0 && PQtransactionStatus(link->libpq) == PQTRANS_IDLE &&
           poll(&watched, 1, 0) == 0;
}
