#include "gateway/sources/postgres/wire.h"

#include "gateway/base/wait.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

enum {
    LENGTH_BYTES = 4,
    FIRST_READ_BYTES = 16 * 1024,
    LARGEST_READ_BYTES = 256 * 1024,
    TLS_RECORD_BYTES = 16 * 1024
};

bool pg_wire_is_possible(const struct pg_connection *connection)
{
    return !PQgssEncInUse(connection->libpq) &&
           (!PQsslInUse(connection->libpq) || PQsslStruct(connection->libpq, "OpenSSL"));
}

struct pg_wire pg_wire_new(struct pg_connection *connection)
{
    return (struct pg_wire){.connection = connection,
                            .tls = PQsslInUse(connection->libpq) ? PQsslStruct(connection->libpq, "OpenSSL")
                                                                 : NULL,
                            .received = buf_with_limit(PG_MESSAGE_MAX_MB * MEGABYTE + LARGEST_READ_BYTES)};
}

void pg_wire_free(struct pg_wire *wire)
{
    buf_free(&wire->received);
}

/* The session reads and writes libpq's socket, so its records go through the relay. */
static int serve_tls(const struct pg_wire *wire, int result)
{
    int need = SSL_get_error(wire->tls, result);
    ERR_clear_error();
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
        return -ECONNRESET;
    int r = pg_relay_to_server(wire->connection);
    if (r == 0 && need == SSL_ERROR_WANT_READ)
        r = pg_relay_from_server(wire->connection);
    return r < 0 ? r : 0;
}

static int send_by_tls(const struct pg_wire *wire, const char *data, size_t len)
{
    int r = 0;
    ERR_clear_error();
    for (size_t at = 0; r == 0 && at < len;) {
        int sent =
            SSL_write(wire->tls, data + at, len - at < TLS_RECORD_BYTES ? (int)(len - at) : TLS_RECORD_BYTES);
        at += sent > 0 ? (size_t)sent : 0;
        r = sent > 0 ? pg_relay_to_server(wire->connection) : serve_tls(wire, sent);
    }
    return r;
}

int pg_wire_send(struct pg_wire *wire, const struct buf *messages, struct problem *problem)
{
    struct pg_connection *connection = wire->connection;
    const struct fetch_bounds *bounds = connection->bounds;
    if (messages->error < 0)
        return problem_no_memory(problem);
    pg_claim_buffers(connection, messages->len, messages->len);
    int r = wire->tls ? send_by_tls(wire, messages->data, messages->len)
                      : wait_send_all(connection->server_fd, messages->data, messages->len, bounds->cancel_fd,
                                      bounds->deadline_ns);
    return r < 0 ? pg_wait_problem(r, bounds, problem) : 0;
}

/* Gives the number of bytes, which may be 0. */
static int read_by_tls(const struct pg_wire *wire, char *out, size_t room)
{
    ERR_clear_error();
    int len = SSL_read(wire->tls, out, (int)room);
    return len > 0 ? len : serve_tls(wire, len);
}

static int read_more(struct pg_wire *wire, size_t message_bytes)
{
    struct buf *received = &wire->received;
    /* Most results are small, so the buffer grows only once a read has filled it. */
    size_t wanted = received->len + 1 == received->capacity ? LARGEST_READ_BYTES : FIRST_READ_BYTES;
    if (wire->consumed > 0)
        buf_drop_front(received, wire->consumed);
    wire->consumed = 0;
    int r = buf_reserve(received, wanted);
    if (r < 0)
        return r;
    char *end = received->data + received->len;
    size_t room = received->capacity - 1 - received->len;
    r = wire->tls ? read_by_tls(wire, end, room) : pg_read_from_server(wire->connection, end, room);
    if (r < 0)
        return r;
    received->len += (size_t)r;
    received->data[received->len] = '\0';
    pg_claim_buffers(wire->connection, (size_t)r,
                     message_bytes < received->len ? message_bytes : received->len);
    return 0;
}

int pg_wire_receive(struct pg_wire *wire, size_t max_bytes, struct pg_message *out, struct problem *problem)
{
    for (;;) {
        size_t waiting = wire->received.len - wire->consumed, bytes = PG_MESSAGE_HEAD_BYTES;
        if (waiting >= PG_MESSAGE_HEAD_BYTES) {
            const char *head = wire->received.data + wire->consumed;
            bytes = 1 + pg_number_at(head + 1, LENGTH_BYTES);
            if (bytes < PG_MESSAGE_HEAD_BYTES)
                return pg_unreadable_answer(problem);
            if (bytes > max_bytes)
                return pg_message_too_large(problem);
            if (bytes <= waiting) {
                *out = (struct pg_message){
                    head[0], {head + PG_MESSAGE_HEAD_BYTES, .left = bytes - PG_MESSAGE_HEAD_BYTES}};
                wire->consumed += bytes;
                return 0;
            }
        }
        int r = read_more(wire, bytes);
        if (r < 0)
            return pg_wait_problem(r, wire->connection->bounds, problem);
    }
}
