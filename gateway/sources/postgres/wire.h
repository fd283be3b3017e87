/* Messages to and from the server that libpq doesn't see, on a connection where it is idle. libpq allocates a
 * result for each row that it streams, which takes longer than the server needs to send the row. */
#pragma once

#include "gateway/sources/postgres/connection.h"

#include <endian.h>
#include <string.h>

#define PG_NULL_LENGTH UINT32_MAX

/* The fields of a message that are still to be read. The server chose them. */
struct pg_fields {
    const char *next;
    size_t left;
    bool has_failed; /* they ended early, and all later ones read as 0 or empty */
};

struct pg_message {
    char type;
    struct pg_fields fields; /* valid until the next message is received */
};

struct pg_wire {
    struct pg_connection *connection;
    void *tls; /* libpq's session, or NULL */
    struct buf received;
    size_t consumed;
};

/* False if libpq encrypts the connection in a way that it doesn't share, as with GSSAPI. */
bool pg_wire_is_possible(const struct pg_connection *connection);

struct pg_wire pg_wire_new(struct pg_connection *connection);
void pg_wire_free(struct pg_wire *wire);

MUST_CHECK int pg_wire_send(struct pg_wire *wire, const struct buf *messages, struct problem *problem);

/* A message of more than `max_bytes` is input_too_large, and is not read. */
MUST_CHECK int pg_wire_receive(struct pg_wire *wire, size_t max_bytes, struct pg_message *out,
                               struct problem *problem);

/* NULL if there aren't so many. */
static inline const char *pg_take_bytes(struct pg_fields *fields, size_t len)
{
    if (len > fields->left) {
        *fields = (struct pg_fields){"", .has_failed = true};
        return NULL;
    }
    fields->next += len;
    fields->left -= len;
    return fields->next - len;
}

/* A big-endian number of up to 8 bytes. */
static inline uint64_t pg_number_at(const char *data, size_t len)
{
    uint64_t encoded = 0;
    memcpy(&encoded, data, len);
    return be64toh(encoded) >> (64 - 8 * len);
}

static inline uint64_t pg_take_number(struct pg_fields *fields, size_t len)
{
    const char *data = pg_take_bytes(fields, len);
    return data ? pg_number_at(data, len) : 0;
}

static inline const char *pg_take_text(struct pg_fields *fields)
{
    const char *text = pg_take_bytes(fields, strnlen(fields->next, fields->left) + 1);
    return text ? text : "";
}
