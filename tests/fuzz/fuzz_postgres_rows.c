/* Input: a line of the columns' types, then the server's answer to a statement (see append_messages). Only a
 * well-formed answer is a success, and its table is byte for byte the one that a plain reader makes. Where
 * the stream is cut makes no difference, and a connection is idle only if it was read exactly to the end. */
#include "gateway/sources/postgres/cells.h"
#include "gateway/sources/postgres/instants.h"
#include "gateway/sources/postgres/rows.h"
#include "tests/fuzz/support/fuzz.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum {
    MAX_COLUMNS = 3,
    STREAM_MAX_BYTES = 40 * 1024, /* enough for the receiving buffer to grow, and for only one batch */
    NUMBER_MAX_LEN = 63,
    FIRST_OID = 100
};

struct column {
    const char *type;
    bool is_binary;
    struct buf tags, values, heap; /* as the plain reader fills them */
};

static struct {
    struct column columns[MAX_COLUMNS];
    size_t column_count;
    bool sends_only_text;
    struct bytes unsent;
    struct input *cutter; /* NULL to send as much as fits */
} server;

static struct buf written;

/* The linker puts these in place of the calls that would reach a server or a file. */
int __wrap_pg_query(struct pg_connection *connection, const struct pg_statement *statement, PGresult **out,
                    struct problem *problem);
int __wrap_pg_read_from_server(const struct pg_connection *connection, char *out, size_t room);
int __wrap_wait_send_all(int socket_fd, const void *data, size_t len, int cancel_fd, uint64_t deadline_ns);
int __wrap_staged_input_write(struct staged_input *input, const void *data, size_t len,
                              struct problem *problem);
enum pg_storage __wrap_pg_storage_of(const char *type, bool may_be_binary);
enum pg_storage __real_pg_storage_of(const char *type, bool may_be_binary);

static PGresult *new_result(size_t column_count)
{
    PGresAttDesc columns[MAX_COLUMNS];
    for (size_t i = 0; i < column_count; i++)
        columns[i] = (PGresAttDesc){.name = (char *)"c", .typid = FIRST_OID + i};
    PGresult *result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    REQUIRE(result && PQsetResultAttrs(result, (int)column_count, columns));
    return result;
}

/* The reader's one query is for the names of the types. */
int __wrap_pg_query(struct pg_connection *connection, const struct pg_statement *statement, PGresult **out,
                    struct problem *problem)
{
    (void)connection, (void)statement, (void)problem;
    *out = new_result(1);
    for (size_t i = 0; i < server.column_count; i++) {
        const char *type = server.columns[i].type;
        REQUIRE(PQsetvalue(*out, (int)i, 0, (char *)type, (int)strlen(type)));
    }
    return 0;
}

int __wrap_pg_read_from_server(const struct pg_connection *connection, char *out, size_t room)
{
    (void)connection;
    REQUIRE(room > 0);
    if (server.unsent.len == 0)
        return -ECONNRESET;
    struct bytes piece = {server.unsent.data, server.unsent.len < room ? server.unsent.len : room};
    if (server.cutter)
        piece = input_cut(server.cutter, &piece);
    memcpy(out, piece.data, piece.len);
    server.unsent = (struct bytes){piece.data + piece.len, server.unsent.len - piece.len};
    return (int)piece.len;
}

int __wrap_wait_send_all(int socket_fd, const void *data, size_t len, int cancel_fd, uint64_t deadline_ns)
{
    (void)socket_fd, (void)data, (void)len, (void)cancel_fd, (void)deadline_ns;
    return 0;
}

int __wrap_staged_input_write(struct staged_input *input, const void *data, size_t len,
                              struct problem *problem)
{
    (void)problem;
    input->bytes += len;
    return buf_append(&written, data, len);
}

/* The text of integers, booleans and blobs otherwise comes only through libpq, under GSSAPI. */
enum pg_storage __wrap_pg_storage_of(const char *type, bool may_be_binary)
{
    return __real_pg_storage_of(type, may_be_binary && !server.sends_only_text);
}

static void append_big_endian(struct buf *out, uint64_t number, size_t len)
{
    while (len-- > 0)
        buf_append_byte(out, (char)(number >> 8 * len));
}

static void append_description(struct buf *out)
{
    append_big_endian(out, server.column_count, 2);
    for (size_t i = 0; i < server.column_count; i++) {
        buf_append_with_nul(out, "c", 1);
        append_big_endian(out, 0, 6);
        append_big_endian(out, FIRST_OID + i, 4);
        append_big_endian(out, 0, 6);
        append_big_endian(out, server.columns[i].is_binary, 2);
    }
}

/* Each cell ends with '|', and "~" is NULL. */
static void append_row(struct buf *out, struct bytes cells)
{
    append_big_endian(out, server.column_count, 2);
    for (const char *cell = cells.data, *end; (end = memchr(cell, '|', cells.len - (cell - cells.data)));
         cell = end + 1) {
        bool is_null = end == cell + 1 && *cell == '~';
        append_big_endian(out, is_null ? UINT32_MAX : (size_t)(end - cell), 4);
        buf_append(out, cell, is_null ? 0 : (size_t)(end - cell));
    }
}

/* A part is a message's type and its fields. 't' is the right description, 'd' a row for append_row, and '!'
 * raw bytes. "*N" repeats the message before it, N being a byte. */
static void append_messages(struct input *input, struct buf *stream)
{
    AUTO_BUF struct buf message = buf_with_limit(STREAM_MAX_BYTES), fields = message;
    while (input->rest.len > 0 && stream->error == 0) {
        unsigned letter = input_byte(input);
        struct bytes part = input_part(input);
        if (letter == '!') {
            buf_append(stream, part.data, part.len);
        } else if (letter == '*') {
            for (unsigned count = part.len > 0 ? (unsigned char)part.data[0] : 0; count > 0; count--)
                buf_append(stream, message.data, message.len);
        } else {
            buf_truncate(&fields, 0);
            if (letter == 't')
                append_description(&fields);
            if (letter == 'd')
                append_row(&fields, part);
            else
                buf_append(&fields, part.data, part.len);
            buf_truncate(&message, 0);
            buf_append_byte(&message, (char)(letter == 't' ? 'T' : letter == 'd' ? 'D' : letter));
            append_big_endian(&message, 4 + fields.len, 4);
            buf_append(&message, fields.data, fields.len);
            buf_append(stream, message.data, message.len);
        }
    }
}

/* The plain reader shares nothing with wire.h, so that a fault there shows as a difference. */

static bool take(struct bytes *whole, uint64_t len, struct bytes *out)
{
    if (len > whole->len)
        return false;
    *out = (struct bytes){whole->data, len};
    *whole = (struct bytes){whole->data + len, whole->len - len};
    return true;
}

static bool take_number(struct bytes *whole, size_t len, uint64_t *out)
{
    struct bytes bytes;
    if (!take(whole, len, &bytes))
        return false;
    *out = 0;
    for (size_t i = 0; i < len; i++)
        *out = *out << 8 | (unsigned char)bytes.data[i];
    return true;
}

static bool takes_number(struct bytes *whole, size_t len, uint64_t expected)
{
    uint64_t number;
    return take_number(whole, len, &number) && number == expected;
}

/* Gives the type of the next message that may not be skipped, or 0 if there is none. */
static int take_message(struct bytes *stream, struct bytes *fields)
{
    uint64_t type, len;
    while (take_number(stream, 1, &type) && take_number(stream, 4, &len) && take(stream, len - 4, fields))
        if (type != 'A' && type != 'N' && type != 'S')
            return (int)type;
    return 0;
}

static bool is_right_description(struct bytes fields)
{
    struct bytes skipped;
    bool is_right = takes_number(&fields, 2, server.column_count);
    for (size_t i = 0; is_right && i < server.column_count; i++)
        is_right = take(&fields, strnlen(fields.data, fields.len) + 1 + 6, &skipped) &&
                   takes_number(&fields, 4, FIRST_OID + i) && take(&fields, 6, &skipped) &&
                   takes_number(&fields, 2, server.columns[i].is_binary);
    return is_right && fields.len == 0;
}

static void append_little_endian(struct buf *out, uint64_t number)
{
    buf_append(out, &(uint64_t){htole64(number)}, sizeof number);
}

static bool expect(struct column *column, enum table_tag tag, uint64_t value)
{
    buf_append_byte(&column->tags, (char)tag);
    append_little_endian(&column->values, value);
    return true;
}

static bool expect_bytes(struct column *column, enum table_tag tag, struct bytes value)
{
    buf_append(&column->heap, value.data, value.len);
    buf_append_byte(&column->heap, '\0');
    return expect(column, tag, value.len);
}

union real {
    double value;
    uint64_t bits;
};

static bool has_type(const struct column *column, const char *type)
{
    return strcmp(column->type, type) == 0;
}

/* The bytes in the binary form of an integer or a boolean, and otherwise 0. */
static size_t integer_bytes(const struct column *column)
{
    if (has_type(column, "int4") || has_type(column, "oid"))
        return 4;
    return has_type(column, "int8") ? 8 : has_type(column, "int2") ? 2 : has_type(column, "bool") ? 1 : 0;
}

static bool expect_binary(struct column *column, struct bytes value)
{
    if (has_type(column, "bytea"))
        return expect_bytes(column, TABLE_BLOB, value);
    size_t len = integer_bytes(column);
    uint64_t bits;
    if (!take_number(&value, len ? len : sizeof(double), &bits) || value.len > 0)
        return false;
    if (len == 0)
        return expect(column, TABLE_REAL,
                      isnan((union real){.bits = bits}.value) ? (union real){NAN}.bits : bits);
    if (has_type(column, "bool") && bits > 1)
        return false;
    uint64_t sign = has_type(column, "oid") ? 0 : UINT64_C(1) << (8 * len - 1);
    return expect(column, TABLE_INTEGER, (bits ^ sign) - sign);
}

/* False unless the text is one instant, on a day that exists. */
static bool seconds_since_epoch(const char *text, time_t *out)
{
    struct tm date = {0};
    int len = 0, zone[3] = {0};
    if (text[strspn(text, "0123456789-+:. BC")] ||
        sscanf(text, "%6d-%2d-%2d %2d:%2d:%2d%n", &date.tm_year, &date.tm_mon, &date.tm_mday, &date.tm_hour,
               &date.tm_min, &date.tm_sec, &len) != 6 ||
        !strchr("0123456789", text[0]))
        return false;
    text += len;
    text += *text == '.' ? 1 + strspn(text + 1, "0123456789") : 0;
    int sign = *text == '+' ? 1 : -1;
    for (size_t i = 0; i < ARRAY_LEN(zone) && *text && strchr(i == 0 ? "+-" : ":", *text);
         i++, text += 1 + len)
        if (sscanf(text + 1, "%2d%n", &zone[i], &len) != 1)
            return false;
    if (*text && strcmp(text, " BC") != 0)
        return false;
    date.tm_year = (*text ? 1 - date.tm_year : date.tm_year) - 1900;
    date.tm_mon--;
    struct tm day = {.tm_year = date.tm_year, .tm_mon = date.tm_mon, .tm_mday = date.tm_mday};
    timegm(&day);
    bool exists = day.tm_mday == date.tm_mday;
    *out = timegm(&date) - sign * (zone[0] * 3600 + zone[1] * 60 + zone[2]);
    return exists;
}

/* The product's own conversion gives the text, and libc's calendar checks that it names the same moment. */
static bool expect_instants(struct column *column, const char *text)
{
    AUTO_BUF struct buf in_utc = buf_with_limit(4 * STREAM_MAX_BYTES);
    if (pg_instants_to_utc(text, &in_utc) < 0)
        return false;
    time_t sent, stored;
    /* Past the year 999999 a date has more digits than seconds_since_epoch reads. */
    if (seconds_since_epoch(text, &sent) && !starts_with(buf_text(&in_utc), "1000000-"))
        REQUIRE(seconds_since_epoch(in_utc.data, &stored) && stored == sent && strstr(in_utc.data, "+00"));
    return expect_bytes(column, TABLE_TEXT, bytes_of(&in_utc));
}

static bool expect_text(struct column *column, struct bytes value)
{
    AUTO_FREE char *text = strndup(value.data, value.len);
    REQUIRE(text);
    if (has_type(column, "timestamptz") || has_type(column, "timestamptz[]"))
        return expect_instants(column, text);
    if (has_type(column, "bool"))
        return value.len == 1 && (*text == 't' || *text == 'f') &&
               expect(column, TABLE_INTEGER, *text == 't');
    if (has_type(column, "bytea")) {
        size_t len;
        AUTO_FREE char *blob = (char *)PQunescapeBytea((unsigned char *)text, &len);
        return blob && expect_bytes(column, TABLE_BLOB, (struct bytes){blob, len});
    }
    char *end;
    if (has_type(column, "float4") || has_type(column, "float8"))
        expect(column, TABLE_REAL, (union real){strtod(text, &end)}.bits);
    else if (integer_bytes(column) > 0)
        expect(column, TABLE_INTEGER, (uint64_t)strtoll(text, &end, 10));
    else
        return expect_bytes(column, TABLE_TEXT, value);
    return value.len > 0 && value.len <= NUMBER_MAX_LEN && (size_t)(end - text) == value.len;
}

static bool expect_row(struct bytes fields)
{
    bool is_right = takes_number(&fields, 2, server.column_count);
    for (size_t i = 0; is_right && i < server.column_count; i++) {
        struct column *column = &server.columns[i];
        struct bytes value;
        uint64_t len;
        if (!take_number(&fields, 4, &len))
            return false;
        if (len == UINT32_MAX)
            expect(column, TABLE_NULL, 0);
        else
            is_right = take(&fields, len, &value) &&
                       (column->is_binary ? expect_binary(column, value) : expect_text(column, value));
    }
    return is_right && fields.len == 0;
}

/* True if the answer is well formed. `*type` is that of the last message taken. */
static bool expect_answer(struct bytes *stream, int *type)
{
    struct bytes fields;
    for (const char *opening = "12T"; *opening; opening++)
        if ((*type = take_message(stream, &fields)) != *opening)
            return false;
    if (!is_right_description(fields))
        return false;
    while ((*type = take_message(stream, &fields)) == 'D')
        if (!expect_row(fields))
            return false;
    return *type == 'C' && (*type = take_message(stream, &fields)) == 'Z';
}

static void append_padded(struct buf *table, struct bytes bytes)
{
    buf_append(table, bytes.data, bytes.len);
    append_big_endian(table, 0, -bytes.len % 8);
}

static void append_name(struct buf *table, const char *name)
{
    append_little_endian(table, strlen(name));
    append_padded(table, (struct bytes){name, strlen(name)});
}

/* The format is in gateway/sources/table/table_writer.h. */
static void require_expected_table(struct input *input, const struct staged_input *staged)
{
    AUTO_BUF struct buf table = buf_with_limit(MEGABYTE);
    size_t rows = server.columns[0].tags.len;
    buf_append_text(&table, "SLUIST01");
    append_little_endian(&table, server.column_count);
    for (size_t i = 0; i < server.column_count; i++) {
        append_name(&table, "c");
        append_name(&table, arena_printf(&input->arena, "postgres:%s", server.columns[i].type));
    }
    if (rows > 0)
        append_little_endian(&table, rows);
    for (size_t i = 0; rows > 0 && i < server.column_count; i++) {
        append_little_endian(&table, server.columns[i].heap.len);
        append_padded(&table, bytes_of(&server.columns[i].tags));
        append_padded(&table, bytes_of(&server.columns[i].values));
        append_padded(&table, bytes_of(&server.columns[i].heap));
    }
    append_little_endian(&table, 0);

    REQUIRE(table.error == 0 && bytes_equal(bytes_of(&table), bytes_of(&written)));
    REQUIRE(staged->format == INPUT_FORMAT_TABLE && staged->rows == (int64_t)rows);
}

/* What the plain reader made of the stream. */
struct answer {
    struct bytes stream, after;
    bool is_well_formed;
    int last_type;
};

struct outcome {
    struct problem problem;
    struct pg_connection connection;
};

static void require_failure(const struct answer *answer, const struct outcome *outcome)
{
    const struct problem *problem = &outcome->problem;
    REQUIRE(outcome->connection.is_running);
    if (problem->code == PROBLEM_INVALID_SQL)
        REQUIRE(answer->last_type == 'E');
    else
        REQUIRE(problem->code == PROBLEM_SOURCE_FAILED || problem->code == PROBLEM_INPUT_TOO_LARGE);
    /* The detail of invalid_sql is the server's own message, which may be empty. */
    if (problem->code != PROBLEM_INVALID_SQL || problem->detail[0])
        require_problem(problem, problem->code);
}

/* With no PGconn, libpq reports that nothing is encrypted, and refuses to send. */
static struct outcome fetch(struct input *input, const struct answer *answer, bool is_cut)
{
    static const struct fetch_bounds bounds = {.cancel_fd = -1};
    static const unsigned types[] = {0, FIRST_OID};
    static const char *const values[] = {"1", NULL};
    const struct pg_statement statement = {"SELECT $1, $2", ARRAY_LEN(values), types, values};
    struct outcome outcome = {.connection = {.server_fd = -1, .relay_fd = -1, .bounds = &bounds}};
    struct staged_input staged = {0};
    AUTO_RESULT PGresult *shape = new_result(server.column_count);
    written = buf_with_limit(MEGABYTE);
    server.unsent = answer->stream;
    server.cutter = is_cut ? input : NULL;

    int r = pg_fetch_rows(&outcome.connection, &statement, shape, &staged, &outcome.problem);
    REQUIRE(r == (answer->is_well_formed ? 0 : PROBLEM));
    if (r == 0) {
        require_expected_table(input, &staged);
        REQUIRE(outcome.connection.is_running == (server.unsent.len != answer->after.len));
    } else {
        require_failure(answer, &outcome);
    }
    buf_free(&written);
    return outcome;
}

/* Types have a space between them. After a leading '=', every column comes as text. */
static void take_columns(struct input *input)
{
    char *types = arena_text(&input->arena, input_text(input));
    REQUIRE(types);
    server.sends_only_text = *types == '=';
    types += server.sends_only_text;
    for (server.column_count = 0; types && server.column_count < MAX_COLUMNS; server.column_count++) {
        struct column *column = &server.columns[server.column_count];
        struct buf empty = buf_with_limit(MEGABYTE);
        *column = (struct column){strsep(&types, " "), .tags = empty, .values = empty, .heap = empty};
        column->is_binary =
            !server.sends_only_text &&
            (integer_bytes(column) > 0 || has_type(column, "float8") || has_type(column, "bytea"));
    }
}

void fuzz_one(struct input *input)
{
    take_columns(input);
    AUTO_BUF struct buf stream = buf_with_limit(STREAM_MAX_BYTES);
    append_messages(input, &stream);
    struct answer answer = {bytes_of(&stream), .after = bytes_of(&stream)};
    answer.is_well_formed = expect_answer(&answer.after, &answer.last_type);

    struct outcome cut = fetch(input, &answer, true);
    /* Not for every input: under AddressSanitizer, mapping a table's batch is most of a fetch's time. */
    if (input_random(input, 4) == 0) {
        struct outcome whole = fetch(input, &answer, false);
        REQUIRE(cut.problem.code == whole.problem.code &&
                strcmp(cut.problem.detail, whole.problem.detail) == 0);
        REQUIRE(strcmp(cut.connection.sqlstate, whole.connection.sqlstate) == 0);
        REQUIRE(cut.connection.must_close == whole.connection.must_close);
    }

    for (size_t i = 0; i < server.column_count; i++) {
        buf_free(&server.columns[i].tags);
        buf_free(&server.columns[i].values);
        buf_free(&server.columns[i].heap);
    }
}
