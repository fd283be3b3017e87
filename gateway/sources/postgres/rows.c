#include "gateway/sources/postgres/rows.h"

#include "gateway/sources/postgres/cells.h"
#include "gateway/sources/postgres/portal.h"

#define TYPE_PREFIX "postgres:"

struct row_copy {
    struct arena arena;
    const PGresult *shape;
    struct table_column *columns;
    enum pg_storage *storages;
    bool *is_binary;
    int64_t rows;
    struct table_writer *writer;
    struct staged_input *input;
    struct problem *problem;
};

static int unreadable(struct problem *problem)
{
    return problem_set(problem, PROBLEM_SOURCE_FAILED, "The server's rows aren't as it described them.");
}

static int describe_columns(struct pg_connection *connection, struct row_copy *copy)
{
    /* A type is named after the function that prints it, which a domain shares with its base. The text of
     * money doesn't show which of its marks is the decimal point, so that name ends in the locale's scale.
     * This runs on the role's search_path, where another schema could offer a closer overload, so each
     * function is qualified and each operator gets operands of exactly its types. */
    static const char sql[] =
        "SELECT pg_catalog.concat(CASE WHEN p.pronamespace <> 'pg_catalog'::regnamespace::oid THEN 'text'"
        "  WHEN proname = 'cash_out' THEN pg_catalog.concat('money', pg_catalog.scale(0::money::numeric))"
        "  ELSE pg_catalog.regexp_replace(proname, '_?out$', '') END,"
        "  CASE WHEN e.oid IS NOT NULL THEN '[]' END)"
        " FROM pg_catalog.unnest($1::oid[]) WITH ORDINALITY c(oid, place) JOIN pg_type t ON t.oid = c.oid"
        " LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typdelim = ','"
        "  AND t.typoutput::oid = 'pg_catalog.array_out'::regproc::oid"
        " JOIN pg_proc p ON p.oid = coalesce(e.typoutput, t.typoutput)::oid ORDER BY place";
    int count = PQnfields(copy->shape);
    AUTO_BUF struct buf oids = buf_with_limit((size_t)count * sizeof ",4294967295" + sizeof "{}");
    for (int i = 0; i < count; i++)
        buf_printf(&oids, "%c%u", i ? ',' : '{', PQftype(copy->shape, i));
    copy->columns = arena_array(&copy->arena, (size_t)count, sizeof *copy->columns);
    copy->storages = arena_array(&copy->arena, (size_t)count, sizeof *copy->storages);
    copy->is_binary = arena_array(&copy->arena, (size_t)count, sizeof *copy->is_binary);
    if (buf_append_byte(&oids, '}') < 0 || !copy->columns || !copy->storages || !copy->is_binary)
        return problem_no_memory(copy->problem);

    AUTO_RESULT PGresult *types = NULL;
    const char *list = oids.data;
    if (pg_query(connection, &(struct pg_statement){sql, 1, .values = &list}, &types, copy->problem) < 0)
        return PROBLEM;
    if (PQntuples(types) != count || PQnfields(types) != 1)
        return unreadable(copy->problem);
    for (int i = 0; i < count; i++) {
        const char *type = PQgetvalue(types, i, 0);
        copy->storages[i] = pg_storage_of(type, pg_wire_is_possible(connection));
        copy->is_binary[i] = pg_storage_is_binary(copy->storages[i]);
        copy->columns[i].name = PQfname(copy->shape, i);
        copy->columns[i].declared_type = arena_printf(&copy->arena, TYPE_PREFIX "%s", type);
        if (!copy->columns[i].declared_type)
            return problem_no_memory(copy->problem);
    }
    return 0;
}

/* The sink's own failure has set the problem already. */
static int written(const struct row_copy *copy, int result)
{
    return result >= 0 || result == PROBLEM ? result : problem_no_memory(copy->problem);
}

static int put_message(const struct row_copy *copy, struct pg_fields row)
{
    size_t count = copy->writer->column_count;
    if (pg_take_number(&row, sizeof(uint16_t)) != count)
        return unreadable(copy->problem);
    for (size_t i = 0; i < count; i++) {
        uint64_t len = pg_take_number(&row, sizeof(uint32_t));
        const char *value = len == PG_NULL_LENGTH ? NULL : pg_take_bytes(&row, len);
        if (!value)
            table_put_null(copy->writer, i);
        else if (!pg_put_cell(copy->writer, i, copy->storages[i], value, len))
            return unreadable(copy->problem);
    }
    return row.has_failed || row.left > 0 ? unreadable(copy->problem)
                                          : written(copy, table_end_row(copy->writer));
}

static int copy_from_portal(struct pg_connection *connection, const struct pg_statement *statement,
                            struct row_copy *copy)
{
    AUTO(pg_portal_free) struct pg_portal portal = {0};
    int r = pg_portal_open(connection, statement, copy->shape, copy->is_binary, &portal, copy->problem);
    for (struct pg_fields row; r == 0 && (r = pg_portal_next(&portal, &row, copy->problem)) > 0; copy->rows++)
        r = put_message(copy, row);
    return r;
}

static int put_result(const struct row_copy *copy, const PGresult *row)
{
    int count = PQnfields(copy->shape);
    if (PQnfields(row) != count)
        return unreadable(copy->problem);
    for (int i = 0; i < count; i++) {
        if (PQgetisnull(row, 0, i))
            table_put_null(copy->writer, (size_t)i);
        else if (PQftype(row, i) != PQftype(copy->shape, i) ||
                 !pg_put_cell(copy->writer, (size_t)i, copy->storages[i], PQgetvalue(row, 0, i),
                              (size_t)PQgetlength(row, 0, i)))
            return unreadable(copy->problem);
    }
    return written(copy, table_end_row(copy->writer));
}

static int copy_from_libpq(struct pg_connection *connection, const struct pg_statement *statement,
                           struct row_copy *copy)
{
    if (pg_start_rows(connection, statement, copy->problem) < 0)
        return PROBLEM;
    for (;; copy->rows++) {
        AUTO_RESULT PGresult *row = NULL;
        int r = pg_next_row(connection, &row, copy->problem);
        if (r <= 0)
            return r;
        if (put_result(copy, row) < 0)
            return PROBLEM;
    }
}

static int stage(void *context, const void *data, size_t len)
{
    const struct row_copy *copy = context;
    return staged_input_write(copy->input, data, len, copy->problem);
}

static int copy_rows(struct pg_connection *connection, const struct pg_statement *statement,
                     struct row_copy *copy)
{
    struct table_sink sink = {stage, copy};
    if (describe_columns(connection, copy) < 0 ||
        written(copy, table_writer_new(copy->columns, (size_t)PQnfields(copy->shape), sink, &copy->writer)) <
            0)
        return PROBLEM;
    int r = pg_wire_is_possible(connection) ? copy_from_portal(connection, statement, copy)
                                            : copy_from_libpq(connection, statement, copy);
    if (r < 0)
        return r;
    copy->input->format = INPUT_FORMAT_TABLE;
    copy->input->rows = copy->rows;
    return written(copy, table_finish(copy->writer));
}

int pg_fetch_rows(struct pg_connection *connection, const struct pg_statement *statement,
                  const PGresult *shape, struct staged_input *input, struct problem *problem)
{
    struct row_copy copy = {.shape = shape, .input = input, .problem = problem};
    connection->input = input;
    int r = copy_rows(connection, statement, &copy);
    connection->input = NULL;
    table_writer_free(copy.writer);
    arena_free(&copy.arena);
    return r;
}
