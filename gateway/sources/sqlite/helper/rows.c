#include "gateway/sources/sqlite/helper/rows.h"

static void free_writer(struct table_writer **writer)
{
    table_writer_free(*writer);
}

static int cannot_write(int error, struct failure *failure)
{
    return failure_of_errno(failure, "sluis-sql can't write the rows", error);
}

static int start_table(sqlite3_stmt *statement, struct table_sink sink, struct table_writer **out,
                       struct failure *failure)
{
    int count = sqlite3_column_count(statement);
    AUTO_FREE struct table_column *columns = calloc((size_t)count, sizeof *columns);
    if (!columns)
        return failure_no_memory(failure);
    for (int i = 0; i < count; i++) {
        const char *type = sqlite3_column_decltype(statement, i);
        columns[i] = (struct table_column){sqlite3_column_name(statement, i), type ? type : ""};
        if (!columns[i].name)
            return failure_no_memory(failure);
    }
    int r = table_writer_new(columns, (size_t)count, sink, out);
    return r < 0 ? cannot_write(r, failure) : 0;
}

/* False when SQLite has no memory to give the value in. */
static bool put_bytes(struct table_writer *writer, size_t column, enum table_tag tag, sqlite3_value *value)
{
    bool is_empty_blob = tag == TABLE_BLOB && sqlite3_value_bytes(value) == 0; /* which has no address */
    const void *data = tag == TABLE_TEXT ? sqlite3_value_text(value) : sqlite3_value_blob(value);
    if (!data && !is_empty_blob)
        return false;
    table_put_bytes(writer, column, tag, data, (size_t)sqlite3_value_bytes(value));
    return true;
}

static bool put_cell(struct table_writer *writer, size_t column, sqlite3_value *value)
{
    switch (sqlite3_value_type(value)) {
    case SQLITE_TEXT:
        return put_bytes(writer, column, TABLE_TEXT, value);
    case SQLITE_BLOB:
        return put_bytes(writer, column, TABLE_BLOB, value);
    case SQLITE_INTEGER:
        table_put_integer(writer, column, sqlite3_value_int64(value));
        return true;
    case SQLITE_FLOAT:
        table_put_real(writer, column, sqlite3_value_double(value));
        return true;
    default:
        table_put_null(writer, column);
        return true;
    }
}

static int put_row(struct table_writer *writer, sqlite3_stmt *statement, struct failure *failure)
{
    /* One call for a value instead of one for each of its properties; safe in a process with one thread. */
    for (size_t i = 0; i < writer->column_count; i++)
        if (!put_cell(writer, i, sqlite3_column_value(statement, (int)i)))
            return database_failure(sqlite3_db_handle(statement), SQLITE_NOMEM, failure);
    int r = table_end_row(writer);
    return r < 0 ? cannot_write(r, failure) : 0;
}

int rows_write(sqlite3_stmt *statement, struct table_sink sink, uint64_t *row_count, struct failure *failure)
{
    /* The first step may compile the statement again for a new schema, so the columns are asked after it. */
    int has_row = database_step(statement, failure);
    AUTO(free_writer) struct table_writer *writer = NULL;
    if (has_row < 0 || start_table(statement, sink, &writer, failure) < 0)
        return FAILURE;
    uint64_t count = 0;
    for (; has_row > 0; count++)
        has_row = put_row(writer, statement, failure) < 0 ? FAILURE : database_step(statement, failure);
    if (has_row < 0)
        return has_row;
    int r = table_finish(writer);
    if (r < 0)
        return cannot_write(r, failure);
    *row_count = count;
    return 0;
}
