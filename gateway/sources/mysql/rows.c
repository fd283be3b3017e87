/* The binary protocol is used because the text one rounds a FLOAT to six digits. */
#include "gateway/sources/mysql/rows.h"

#include "gateway/sources/table/table_writer.h"

#include <inttypes.h>
#include <mysqld_error.h>
#include <stdio.h>

/* The evaluator knows a server's types by PostgreSQL's names, and two of its own. */
#define TYPE(name) "postgres:" name

enum {
    BINARY_CHARSET = 63,
    SHORT_VALUE_BYTES = 128,
    MAX_COLUMNS = 4096,
    MARIADB_RESULT_INCOMPLETE = 1931
};

enum storage {
    AS_INTEGER,
    AS_BITS,
    AS_FLOAT,
    AS_DOUBLE,
    AS_TEXT,
    AS_BLOB
};

struct cell {
    enum storage storage;
    my_bool is_null, is_cut;
    unsigned long len;
    union {
        int64_t integer;
        float single;
        double real;
        char bytes[SHORT_VALUE_BYTES];
    };
};

struct row_copy {
    struct my_connection *connection;
    MYSQL_STMT *prepared;
    struct staged_input *input;
    struct problem *problem;
    unsigned count;
    struct cell *cells;
    MYSQL_BIND *binds;
    struct buf long_value;
    struct table_writer *writer;
};

static const char *choose_type(const MYSQL_FIELD *field, enum storage *storage)
{
    *storage = AS_TEXT;
    switch (field->type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_YEAR:
    case MYSQL_TYPE_LONGLONG:
        *storage = AS_INTEGER;
        return field->type == MYSQL_TYPE_LONGLONG && (field->flags & UNSIGNED_FLAG) ? TYPE("uint8")
                                                                                    : TYPE("int8");
    case MYSQL_TYPE_BIT:
        *storage = AS_BITS;
        return TYPE("uint8");
    case MYSQL_TYPE_FLOAT:
    case MYSQL_TYPE_DOUBLE:
        *storage = field->type == MYSQL_TYPE_FLOAT ? AS_FLOAT : AS_DOUBLE;
        return TYPE("float8");
    case MYSQL_TYPE_DECIMAL:
    case MYSQL_TYPE_NEWDECIMAL:
        return TYPE("numeric");
    case MYSQL_TYPE_DATE:
        return TYPE("date");
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
        return TYPE("timestamp");
    case MYSQL_TYPE_TIME:
        return TYPE("duration");
    case MYSQL_TYPE_JSON:
        return TYPE("json");
    default:
        if (field->charsetnr != BINARY_CHARSET || field->type == MYSQL_TYPE_NULL)
            return TYPE("text");
        *storage = AS_BLOB;
        return TYPE("bytea");
    }
}

/* The sink's own failure has set the problem already. */
static int written(const struct row_copy *copy, int result)
{
    return result >= 0 || result == PROBLEM ? result : problem_no_memory(copy->problem);
}

static int stage(void *context, const void *data, size_t len)
{
    const struct row_copy *copy = context;
    return staged_input_write(copy->input, data, len, copy->problem);
}

static int fail(const struct row_copy *copy)
{
    return my_connection_fail(copy->connection, copy->prepared, copy->problem);
}

static int bind_columns(struct row_copy *copy, struct arena *arena)
{
    static const enum enum_field_types buffers[] = {
        [AS_INTEGER] = MYSQL_TYPE_LONGLONG, [AS_BITS] = MYSQL_TYPE_BLOB,   [AS_FLOAT] = MYSQL_TYPE_FLOAT,
        [AS_DOUBLE] = MYSQL_TYPE_DOUBLE,    [AS_TEXT] = MYSQL_TYPE_STRING, [AS_BLOB] = MYSQL_TYPE_BLOB};
    const MYSQL_FIELD *fields = mariadb_stmt_fetch_fields(copy->prepared);
    copy->count = mysql_stmt_field_count(copy->prepared);
    if (!fields || copy->count == 0 || copy->count > MAX_COLUMNS)
        return problem_set(copy->problem, PROBLEM_INVALID_SQL, "A result must have 1 to %d columns.",
                           MAX_COLUMNS);
    struct table_column *columns = arena_array(arena, copy->count, sizeof *columns);
    copy->cells = arena_array(arena, copy->count, sizeof *copy->cells);
    copy->binds = arena_array(arena, copy->count, sizeof *copy->binds);
    if (!columns || !copy->cells || !copy->binds)
        return problem_no_memory(copy->problem);
    for (unsigned i = 0; i < copy->count; i++) {
        /* MySQL sends some BIT expressions as digits and others as bytes, and doesn't say which. */
        if (fields[i].type == MYSQL_TYPE_BIT && !copy->connection->is_mariadb &&
            fields[i].table_length == 0) {
            problem_set(copy->problem, PROBLEM_INVALID_SQL,
                        "The server's value for a BIT expression is ambiguous.");
            return problem_hint(copy->problem, "Add 0 to column %u, which makes it an integer.", i + 1);
        }
        struct cell *cell = &copy->cells[i];
        columns[i] = (struct table_column){fields[i].name ? fields[i].name : "",
                                           choose_type(&fields[i], &cell->storage)};
        copy->binds[i] = (MYSQL_BIND){.buffer_type = buffers[cell->storage],
                                      .buffer = cell->bytes,
                                      .buffer_length = sizeof cell->bytes,
                                      .length = &cell->len,
                                      .is_null = &cell->is_null,
                                      .error = &cell->is_cut,
                                      .is_unsigned = (fields[i].flags & UNSIGNED_FLAG) != 0};
    }
    if (mysql_stmt_bind_result(copy->prepared, copy->binds) != 0)
        return fail(copy);
    return written(copy,
                   table_writer_new(columns, copy->count, (struct table_sink){stage, copy}, &copy->writer));
}

/* The table's integers are signed, so a larger one is its digits. */
static void put_unsigned(struct table_writer *writer, unsigned column, uint64_t value)
{
    char digits[24];
    if (value <= INT64_MAX)
        table_put_integer(writer, column, (int64_t)value);
    else
        table_put_bytes(writer, column, TABLE_TEXT, digits,
                        (size_t)snprintf(digits, sizeof digits, "%" PRIu64, value));
}

/* For an expression such as MAX(flags), MariaDB says BIT and sends digits. Only a column lacks BINARY_FLAG.
 */
static uint64_t bits_of(const struct row_copy *copy, unsigned column)
{
    const struct cell *cell = &copy->cells[column];
    bool is_digits = copy->connection->is_mariadb &&
                     (mariadb_stmt_fetch_fields(copy->prepared)[column].flags & BINARY_FLAG);
    uint64_t value = 0;
    for (size_t i = 0; i < cell->len && i < sizeof cell->bytes; i++)
        value = is_digits ? value * 10 + (uint64_t)(cell->bytes[i] - '0')
                          : value << 8 | (unsigned char)cell->bytes[i];
    return value;
}

static int put_bytes(struct row_copy *copy, unsigned column)
{
    const struct cell *cell = &copy->cells[column];
    const char *data = cell->bytes;
    if (cell->len > sizeof cell->bytes) {
        if (cell->len > copy->connection->received_bytes)
            return problem_set(copy->problem, PROBLEM_SOURCE_FAILED, "The server's rows can't be read.");
        if (buf_reserve(&copy->long_value, cell->len) < 0)
            return problem_no_memory(copy->problem);
        MYSQL_BIND whole = {
            .buffer_type = MYSQL_TYPE_BLOB, .buffer = copy->long_value.data, .buffer_length = cell->len};
        if (mysql_stmt_fetch_column(copy->prepared, &whole, column, 0) != 0)
            return fail(copy);
        data = copy->long_value.data;
    }
    table_put_bytes(copy->writer, column, cell->storage == AS_BLOB ? TABLE_BLOB : TABLE_TEXT, data,
                    cell->len);
    return 0;
}

static int put_row(struct row_copy *copy)
{
    for (unsigned i = 0; i < copy->count; i++) {
        const struct cell *cell = &copy->cells[i];
        if (cell->is_null)
            table_put_null(copy->writer, i);
        else if (cell->storage == AS_BITS)
            put_unsigned(copy->writer, i, bits_of(copy, i));
        else if (cell->storage == AS_INTEGER && copy->binds[i].is_unsigned)
            put_unsigned(copy->writer, i, (uint64_t)cell->integer);
        else if (cell->storage == AS_INTEGER)
            table_put_integer(copy->writer, i, cell->integer);
        else if (cell->storage == AS_FLOAT || cell->storage == AS_DOUBLE)
            table_put_real(copy->writer, i, cell->storage == AS_FLOAT ? (double)cell->single : cell->real);
        else if (put_bytes(copy, i) < 0)
            return PROBLEM;
    }
    return written(copy, table_end_row(copy->writer));
}

/* The server only warns when it cuts a value or ends the rows early. Other warnings may quote hidden rows.
 * libmariadb doesn't count those that come with the last row. */
static int refuse_cut_result(const struct row_copy *copy, struct arena *arena)
{
    struct my_rows total = {0}, warnings = {0};
    if (my_query(copy->connection, "SHOW COUNT(*) WARNINGS", 1, arena, &total, copy->problem) < 0)
        return PROBLEM;
    size_t count = total.count == 1 ? strtoull(total.items[0][0], NULL, 10) : SIZE_MAX;
    if (count == 0)
        return 0;
    if (my_query(copy->connection, "SHOW WARNINGS", 3, arena, &warnings, copy->problem) < 0)
        return PROBLEM;
    for (size_t i = 0; i < warnings.count; i++) {
        long code = strtol(warnings.items[i][1], NULL, 10);
        if (code == ER_CUT_VALUE_GROUP_CONCAT || code == ER_WARN_ALLOWED_PACKET_OVERFLOWED ||
            code == MARIADB_RESULT_INCOMPLETE) {
            problem_set(copy->problem, PROBLEM_INPUT_TOO_LARGE,
                        "The server cut the result at a limit (warning %ld).", code);
            return problem_hint(copy->problem, "Build shorter values, or give the rows to the code.");
        }
    }
    if (warnings.count >= count)
        return 0;
    problem_set(
        copy->problem, PROBLEM_INVALID_SQL,
        "The statement gave more warnings than the server keeps, so one about a cut value may be lost.");
    return problem_hint(
        copy->problem,
        "Avoid what warns on each row, such as reading text as a number or a date that it isn't.");
}

/* Only the server's mark for the end of the rows ends them. */
static int copy_rows(struct row_copy *copy)
{
    for (int64_t rows = 0;; rows++) {
        my_connection_watch(copy->connection);
        int status = mysql_stmt_fetch(copy->prepared);
        if (copy->connection->stop ||
            (status != 0 && status != MYSQL_DATA_TRUNCATED && status != MYSQL_NO_DATA))
            return fail(copy);
        if (status == MYSQL_NO_DATA) {
            copy->input->format = INPUT_FORMAT_TABLE;
            copy->input->rows = rows;
            return mysql_errno(copy->connection->client) ? fail(copy) : 0;
        }
        if (put_row(copy) < 0)
            return PROBLEM;
    }
}

int my_fetch_rows(struct my_connection *connection, struct my_statement *statement,
                  struct staged_input *input, struct problem *problem)
{
    struct row_copy copy = {connection, statement->prepared, input, problem,
                            .long_value = buf_with_limit(2 * MEGABYTE * MY_REPLY_MAX_MB)};
    my_connection_watch(connection);
    if ((statement->value_count > 0 && mysql_stmt_bind_param(copy.prepared, statement->values)) ||
        mysql_stmt_execute(copy.prepared) != 0)
        return fail(&copy);
    int r = bind_columns(&copy, &statement->arena) < 0 || !copy.writer ? PROBLEM : copy_rows(&copy);
    /* Closing the statement would read the rest of its rows. */
    if (r < 0 && !connection->error && !connection->is_lost)
        my_connection_stop(connection, -ECANCELED);
    connection->is_lost |= r < 0;
    if (r == 0)
        r = refuse_cut_result(&copy, &statement->arena);
    if (r == 0)
        r = written(&copy, table_finish(copy.writer));
    table_writer_free(copy.writer);
    buf_free(&copy.long_value);
    return r;
}
