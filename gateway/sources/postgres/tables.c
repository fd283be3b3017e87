#include "gateway/sources/postgres/tables.h"

#include <string.h>

/* A row for each column. */
enum field {
    TABLE_IN_SQL,
    TABLE_NAME,
    COLUMN_IN_SQL,
    COLUMN_NAME,
    COLUMN_TYPE
};

int pg_tables_read(struct pg_connection *connection, PGresult **out, struct problem *problem)
{
    static const struct pg_statement statement = {
        .sql =
            "SELECT c.oid::regclass, relname, quote_ident(attname), attname, format_type(atttypid, atttypmod)"
            " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = "
            "c.oid"
            " WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'"
            " AND attnum > 0 AND NOT attisdropped AND has_schema_privilege(n.oid, 'USAGE')"
            " AND has_column_privilege(c.oid, attnum, 'SELECT')"
            " ORDER BY nspname <> 'public', nspname, relname, attnum"};
    int r = pg_query(connection, &statement, out, problem);
    if (r == 0 && PQnfields(*out) != COLUMN_TYPE + 1)
        return problem_set(problem, PROBLEM_SOURCE_FAILED, "The tables can't be listed.");
    if (r < 0 && (problem->code == PROBLEM_INVALID_SQL || problem->code == PROBLEM_INPUT_TOO_LARGE))
        return problem_set(problem, PROBLEM_SOURCE_FAILED, "The tables can't be listed: %s", problem->detail);
    return r;
}

/* The first row of the next table. */
static int table_end(const PGresult *tables, int first)
{
    int end = first + 1;
    while (end < PQntuples(tables) &&
           strcmp(PQgetvalue(tables, end, TABLE_IN_SQL), PQgetvalue(tables, first, TABLE_IN_SQL)) == 0)
        end++;
    return end;
}

void pg_tables_write(const PGresult *tables, struct json_writer *writer)
{
    json_begin_array(writer, "tables");
    for (int row = 0; row < PQntuples(tables);) {
        json_begin_object(writer, NULL);
        json_put_text(writer, "name", PQgetvalue(tables, row, TABLE_IN_SQL));
        json_begin_array(writer, "columns");
        for (int end = table_end(tables, row); row < end; row++) {
            json_begin_object(writer, NULL);
            json_put_text(writer, "name", PQgetvalue(tables, row, COLUMN_NAME));
            json_put_text(writer, "type", PQgetvalue(tables, row, COLUMN_TYPE));
            json_end(writer);
        }
        json_end(writer);
        json_end(writer);
    }
    json_end(writer);
}

/* With `sql`, only the tables that it mentions, or only the others. */
static void list_tables(const PGresult *tables, const char *sql, bool mentioned, struct buf *out)
{
    for (int first = 0, end; first < PQntuples(tables) && out->error == 0; first = end) {
        end = table_end(tables, first);
        if (sql && (strcasestr(sql, PQgetvalue(tables, first, TABLE_NAME)) != NULL) != mentioned)
            continue;
        buf_printf(out, "%s%s(", out->len ? ", " : "", PQgetvalue(tables, first, TABLE_IN_SQL));
        for (int row = first; row < end; row++)
            buf_printf(out, "%s%s", PQgetvalue(tables, row, COLUMN_IN_SQL), row + 1 < end ? ", " : ")");
    }
}

void pg_tables_hint(const PGresult *tables, const char *sql, struct problem *problem)
{
    static const char lead[] = "Where a table has more columns than these, * won't do. The tables are: ";
    AUTO_BUF struct buf names = buf_with_limit(sizeof problem->hint - sizeof lead - sizeof "...");
    list_tables(tables, NULL, true, &names);
    if (names.error < 0) {
        buf_free(&names);
        names = buf_with_limit(sizeof problem->hint - sizeof lead - sizeof "...");
        list_tables(tables, sql, true, &names);
        list_tables(tables, sql, false, &names);
    }
    problem_write_hint(problem, "%s%s%s", lead, names.len ? names.data : "none",
                       names.error < 0 ? "..." : ".");
}
