#include "gateway/sources/sqlite/helper/serve.h"

#include "common/frame.h"
#include "gateway/sources/sqlite/helper/bind.h"
#include "gateway/sources/sqlite/helper/description.h"
#include "gateway/sources/sqlite/helper/heap.h"
#include "gateway/sources/sqlite/helper/rows.h"
#include "gateway/sources/sqlite/helper/source.h"

enum {
    GATHERED_MAX_BYTES = 128 * 1024
};

struct helper_server {
    int fd;
    struct frame_reader reader;
    struct buf unsent; /* small pieces of data */
    struct buf ending; /* DONE or FAILED */
    struct served_source source;
};

/* A message that finds no room is still read to its end, and has the error. */
static int receive_message(struct helper_server *server, uint32_t *type, struct buf *message)
{
    struct frame frame;
    do {
        int r = frame_receive(&server->reader, server->fd, &frame);
        if (r < 0)
            return r;
        buf_append(message, frame.data, frame.len);
    } while (frame.type == SQL_FRAME_PART);
    *type = frame.type;
    return 0;
}

static int take_limits(struct served_source *source, const struct buf *message)
{
    struct sql_reader limits = sql_reader_new(message->data, message->len);
    source->memory_mb = sql_take_number(&limits);
    source->copy_mb = sql_take_number(&limits);
    return sql_reader_ended(&limits) ? 0 : -EBADMSG;
}

/* Receives the next message other than LIMITS. */
static int receive_order(struct helper_server *server, uint32_t *type, struct buf *message)
{
    int r = receive_message(server, type, message);
    if (r < 0 || *type != SQL_FRAME_LIMITS)
        return r;
    r = take_limits(&server->source, message);
    buf_truncate(message, 0);
    return r < 0 ? r : receive_message(server, type, message);
}

static int flush_data(struct helper_server *server)
{
    struct buf *unsent = &server->unsent;
    int r = unsent->len > 0 ? frame_send(server->fd, SQL_FRAME_DATA, unsent->data, unsent->len) : 0;
    buf_truncate(unsent, 0);
    return r;
}

/* Small pieces are gathered, so that a short answer takes one frame. */
static int send_data(void *context, const void *data, size_t len)
{
    struct helper_server *server = context;
    struct buf *unsent = &server->unsent;
    if (len <= unsent->limit - unsent->len)
        return buf_append(unsent, data, len);
    int r = flush_data(server);
    for (size_t at = 0; r == 0 && at < len; at += FRAME_MAX_PAYLOAD)
        r = frame_send(server->fd, SQL_FRAME_DATA, (const char *)data + at,
                       len - at < FRAME_MAX_PAYLOAD ? len - at : FRAME_MAX_PAYLOAD);
    return r;
}

static int send_last(struct helper_server *server, enum sql_frame type)
{
    const struct buf *message = &server->ending;
    int r = message->error < 0 ? message->error : frame_send(server->fd, type, message->data, message->len);
    buf_truncate(&server->ending, 0);
    return r;
}

static int send_done(struct helper_server *server, uint64_t rows)
{
    sql_put_number(&server->ending, rows);
    int r = flush_data(server);
    return r < 0 ? r : send_last(server, SQL_FRAME_DONE);
}

static int send_failed(struct helper_server *server, const struct failure *failure)
{
    sql_put_number(&server->ending, failure->kind);
    sql_put_text(&server->ending, failure->detail);
    sql_put_text(&server->ending, failure->hint);
    buf_truncate(&server->unsent, 0);
    return send_last(server, SQL_FRAME_FAILED);
}

static int describe(struct helper_server *server, struct sql_reader *request, struct failure *failure)
{
    int r = source_hold(&server->source, failure);
    if (r < 0)
        return r;
    AUTO_BUF struct buf tables = buf_with_limit(SQL_MESSAGE_MAX_BYTES);
    enum sql_detail detail = (enum sql_detail)sql_take_number(request);
    if (description_write(&server->source.catalog, server->source.for_operator, detail, &tables, failure) < 0)
        return FAILURE;
    r = tables.error < 0 ? tables.error : send_data(server, tables.data, tables.len);
    return r < 0 ? failure_of_errno(failure, "The tables can't be listed", r) : 0;
}

static int trace(struct helper_server *server, struct sql_reader *request, struct failure *failure)
{
    AUTO_BUF struct buf reads = buf_with_limit(SQL_MESSAGE_MAX_BYTES);
    if (grants_trace(server->source.for_operator, &server->source.catalog, request, &reads, failure) < 0)
        return FAILURE;
    int r = reads.error < 0 ? reads.error : send_data(server, reads.data, reads.len);
    return r < 0 ? failure_of_errno(failure, "Its reads can't be listed", r) : 0;
}

static int query(struct helper_server *server, enum sql_frame type, struct sql_reader *request,
                 uint64_t *rows, struct failure *failure)
{
    if (rules_take_caller(&server->source.rules, request, failure) < 0)
        return FAILURE;
    enum sql_author author = (enum sql_author)sql_take_number(request);
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    int r = source_compile(&server->source, author, sql_take_text(request), &statement, failure);
    if (r == 0)
        r = bind_params(statement, request, failure);
    if (r < 0 || type != SQL_FRAME_FETCH)
        return r;
    r = rows_write(statement, (struct table_sink){send_data, server}, rows, failure);
    /* Once a statement runs, SQLite's messages can quote values. A named query's failure is logged. */
    if (r < 0 && author == SQL_BY_OPERATOR && failure->kind == SQL_FAILURE_STATEMENT)
        return failure_set(failure, SQL_FAILURE_STATEMENT,
                           "It failed on a value. SQLite's message may quote data, so it is left out; "
                           "run the query in sqlite3 to see it.");
    return r;
}

static int answer(struct helper_server *server, uint32_t type, struct sql_reader *request)
{
    struct failure failure;
    uint64_t rows = 0;
    if (type != SQL_FRAME_DESCRIBE && type != SQL_FRAME_CHECK && type != SQL_FRAME_FETCH &&
        type != SQL_FRAME_TRACE)
        return -EBADMSG;
    int r = source_begin(&server->source, &failure);
    if (r == 0)
        r = type == SQL_FRAME_DESCRIBE ? describe(server, request, &failure)
            : type == SQL_FRAME_TRACE  ? trace(server, request, &failure)
                                       : query(server, type, request, &rows, &failure);
    /* The transaction ends first, so that a caller who has the answer finds the database unlocked. */
    r = source_end(&server->source, r, &failure);
    return r < 0 ? send_failed(server, &failure) : send_done(server, rows);
}

/* SETUP has no answer of its own, so its failure is the answer to the first request. */
static int serve_one(struct helper_server *server, const struct failure *setup_failure)
{
    AUTO_BUF struct buf message = buf_with_limit(SQL_MESSAGE_MAX_BYTES);
    uint32_t type = 0;
    int r = receive_order(server, &type, &message);
    if (r < 0)
        return r;
    if (setup_failure)
        return send_failed(server, setup_failure);
    if (message.error < 0) {
        struct failure failure;
        failure_write_errno(&failure, "sluis-sql can't hold the request", message.error);
        return send_failed(server, &failure);
    }
    heap_limit(server->source.memory_mb);
    struct sql_reader request = sql_reader_new(message.data, message.len);
    return answer(server, type, &request);
}

int serve_requests(int socket_fd)
{
    struct helper_server server = {.fd = socket_fd,
                                   .reader = frame_reader_new(),
                                   .unsent = buf_with_limit(GATHERED_MAX_BYTES),
                                   .ending = buf_with_limit(FRAME_MAX_PAYLOAD)};
    /* Room for these comes first, so that a helper which is out of memory can still hear and answer. */
    if (buf_reserve(&server.ending, 2 * sizeof(struct failure)) < 0 ||
        buf_reserve(&server.reader.received, server.reader.received.limit) < 0)
        return -ENOMEM;
    AUTO_BUF struct buf message = buf_with_limit(SQL_MESSAGE_MAX_BYTES);
    uint32_t type = 0;
    int r = receive_order(&server, &type, &message);
    if (r == 0)
        r = message.error;
    struct sql_reader setup = sql_reader_new(message.data, message.len);
    if (r < 0 ||
        (type != SQL_FRAME_SETUP && type != SQL_FRAME_SETUP_COPYING && type != SQL_FRAME_SETUP_LOCKING))
        return r < 0 ? r : -EBADMSG;

    struct failure failure;
    if (source_open(&server.source, type, &setup, &failure) < 0)
        return serve_one(&server, &failure);
    while ((r = serve_one(&server, NULL)) == 0)
        database_trim_memory();
    return r == -EPIPE ? 0 : r;
}
