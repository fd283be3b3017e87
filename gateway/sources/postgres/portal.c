#include "gateway/sources/postgres/portal.h"

enum {
    REQUEST_MAX_BYTES = 1 << 30
};

/* The types of the server's messages. */
enum {
    PARSE_COMPLETE = '1',
    BIND_COMPLETE = '2',
    NOTIFICATION = 'A',
    COMMAND_COMPLETE = 'C',
    DATA_ROW = 'D',
    ERROR_RESPONSE = 'E',
    NOTICE = 'N',
    PARAMETER_STATUS = 'S',
    ROW_DESCRIPTION = 'T',
    READY_FOR_QUERY = 'Z'
};

static void put_number(struct buf *out, uint64_t number, size_t len)
{
    uint64_t encoded = htobe64(number << (64 - 8 * len));
    buf_append(out, &encoded, len);
}

static void put_text(struct buf *out, const char *text)
{
    buf_append_with_nul(out, text, strlen(text));
}

/* Empties `fields`. */
static void put_message(struct buf *out, char type, struct buf *fields)
{
    if (fields->error < 0)
        out->error = fields->error;
    buf_append_byte(out, type);
    put_number(out, sizeof(uint32_t) + fields->len, sizeof(uint32_t));
    buf_append(out, fields->data, fields->len);
    buf_truncate(fields, 0);
}

static void write_parse(const struct pg_statement *statement, struct buf *fields)
{
    int count = statement->types ? statement->count : 0;
    put_text(fields, "");
    put_text(fields, statement->sql);
    put_number(fields, (uint64_t)count, sizeof(uint16_t));
    for (int i = 0; i < count; i++)
        put_number(fields, statement->types[i], sizeof(uint32_t));
}

static void write_bind(const struct pg_portal *portal, const struct pg_statement *statement,
                       struct buf *fields)
{
    put_text(fields, "");
    put_text(fields, "");
    put_number(fields, 0, sizeof(uint16_t)); /* every value is text */
    put_number(fields, (uint64_t)statement->count, sizeof(uint16_t));
    for (int i = 0; i < statement->count; i++) {
        const char *value = statement->values ? statement->values[i] : NULL;
        put_number(fields, value ? strlen(value) : PG_NULL_LENGTH, sizeof(uint32_t));
        buf_append_text(fields, value ? value : "");
    }
    put_number(fields, (uint64_t)PQnfields(portal->shape), sizeof(uint16_t));
    for (int i = 0; i < PQnfields(portal->shape); i++)
        put_number(fields, portal->is_binary[i], sizeof(uint16_t));
}

int pg_portal_open(struct pg_connection *connection, const struct pg_statement *statement,
                   const PGresult *shape, const bool *is_binary, struct pg_portal *out,
                   struct problem *problem)
{
    *out = (struct pg_portal){pg_wire_new(connection), shape, .is_binary = is_binary};
    AUTO_BUF struct buf messages = buf_with_limit(REQUEST_MAX_BYTES), fields = messages;
    write_parse(statement, &fields);
    put_message(&messages, 'P', &fields);
    write_bind(out, statement, &fields);
    put_message(&messages, 'B', &fields);
    put_text(&fields, "P"); /* Describe the unnamed portal, */
    put_message(&messages, 'D', &fields);
    put_text(&fields, ""); /* execute it with no limit on its rows, */
    put_number(&fields, 0, sizeof(uint32_t));
    put_message(&messages, 'E', &fields);
    put_message(&messages, 'S', &fields); /* and sync. */
    connection->sqlstate[0] = '\0';
    connection->is_running = true;
    return pg_wire_send(&out->wire, &messages, problem);
}

void pg_portal_free(struct pg_portal *portal)
{
    pg_wire_free(&portal->wire);
}

/* Skips what the server may send at any time. */
static int receive(struct pg_portal *portal, struct pg_message *out, struct problem *problem)
{
    struct pg_connection *connection = portal->wire.connection;
    for (size_t room = PG_MESSAGE_MAX_MB * MEGABYTE;;) {
        if (pg_wire_receive(&portal->wire, room, out, problem) < 0)
            return PROBLEM;
        if (out->type != NOTICE && out->type != NOTIFICATION && out->type != PARAMETER_STATUS)
            return 0;
        size_t bytes = PG_MESSAGE_HEAD_BYTES + out->fields.left;
        room -= bytes;
        /* libpq would keep this setting's old value. Each transaction sets the others that matter anew. */
        connection->must_close |=
            out->type == PARAMETER_STATUS && strcmp(pg_take_text(&out->fields), "in_hot_standby") == 0;
        if (out->type != NOTICE && pg_count_stray_bytes(connection, bytes, problem) < 0)
            return PROBLEM;
    }
}

/* A binary value has no meaning without its type, so the types are checked against what was compiled. */
static bool has_shape(const struct pg_portal *portal, struct pg_fields *fields)
{
    int count = PQnfields(portal->shape);
    bool is_same = pg_take_number(fields, sizeof(uint16_t)) == (uint64_t)count;
    for (int i = 0; is_same && i < count; i++) {
        pg_take_text(fields);                                       /* its name */
        pg_take_bytes(fields, sizeof(uint32_t) + sizeof(uint16_t)); /* its table, and its place there */
        is_same = pg_take_number(fields, sizeof(uint32_t)) == PQftype(portal->shape, i);
        pg_take_bytes(fields, sizeof(uint16_t) + sizeof(uint32_t)); /* the type's size and modifier */
        is_same &= pg_take_number(fields, sizeof(uint16_t)) == portal->is_binary[i];
    }
    return is_same && !fields->has_failed && fields->left == 0;
}

static int take_error(struct pg_portal *portal, struct pg_fields *fields, struct problem *problem)
{
    struct pg_server_error error = {0};
    for (uint64_t code; (code = pg_take_number(fields, 1)) != 0;) {
        const char *text = pg_take_text(fields);
        error.sqlstate = code == PG_DIAG_SQLSTATE ? text : error.sqlstate;
        error.message = code == PG_DIAG_MESSAGE_PRIMARY ? text : error.message;
        error.position = code == PG_DIAG_STATEMENT_POSITION ? text : error.position;
        error.has_context |= code == PG_DIAG_CONTEXT;
    }
    if (fields->has_failed)
        return pg_unreadable_answer(problem);
    struct pg_connection *connection = portal->wire.connection;
    pg_report_error(connection, &error, problem);
    /* After a fatal error the server hangs up, and the error is what counts. */
    struct pg_message message;
    struct problem ignored;
    if (receive(portal, &message, &ignored) == 0 && message.type == READY_FOR_QUERY &&
        portal->wire.consumed == portal->wire.received.len)
        pg_learn_transaction_status(connection);
    return PROBLEM;
}

static int finish(struct pg_portal *portal, struct problem *problem)
{
    struct pg_message message;
    if (receive(portal, &message, problem) < 0)
        return PROBLEM;
    if (message.type == ERROR_RESPONSE)
        return take_error(portal, &message.fields, problem);
    if (message.type != READY_FOR_QUERY)
        return pg_unreadable_answer(problem);
    /* libpq would miss the start of whatever follows, so the connection is then left as still running. */
    portal->wire.connection->is_running = portal->wire.consumed != portal->wire.received.len;
    return 0;
}

int pg_portal_next(struct pg_portal *portal, struct pg_fields *row, struct problem *problem)
{
    static const char opening[] = {PARSE_COMPLETE, BIND_COMPLETE, ROW_DESCRIPTION};
    for (size_t step = 0;; step++) {
        struct pg_message message;
        if (receive(portal, &message, problem) < 0)
            return PROBLEM;
        if (message.type == DATA_ROW && portal->is_described) {
            *row = message.fields;
            return 1;
        }
        if (message.type == ERROR_RESPONSE)
            return take_error(portal, &message.fields, problem);
        if (portal->is_described)
            return message.type == COMMAND_COMPLETE ? finish(portal, problem) : pg_unreadable_answer(problem);
        portal->is_described = message.type == ROW_DESCRIPTION;
        if (message.type != opening[step] || (portal->is_described && !has_shape(portal, &message.fields)))
            return pg_unreadable_answer(problem);
    }
}
