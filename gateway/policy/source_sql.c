/* A SQL source's part of the policy. Its driver checks the names and the statements against the database. */
#include "gateway/policy/secret.h"
#include "gateway/policy/sections.h"

#include <string.h>

static void read_table(struct reader *reader, struct node node, struct sql_table *table)
{
    table->name = node.name;
    table->all_columns = json_string_is(node.value, "*");
    if (!node.name[0])
        reader_fault(reader, node, "a table's name can't be empty");
    if (table->all_columns)
        node.value = (struct json){0};
    else if (json_type(node.value) != JSON_ARRAY || json_count(node.value) == 0)
        reader_fault(reader, node, "must be a list of one or more columns, or \"*\"");
    table->columns = reader_list(reader, node, reader_line);
}

static void read_tables(struct reader *reader, struct node node, struct sql_source *sql)
{
    sql->all_tables = json_string_is(node.value, "*");
    if (sql->all_tables || !node_is_present(node))
        return;
    if (json_type(node.value) != JSON_OBJECT) {
        reader_fault(reader, node, "must be an object of tables and their columns, or \"*\"");
        reader_hint(reader, "For example: {\"Invoice\": \"*\", \"Customer\": [\"Id\", \"Country\"]}");
    }
    struct sql_table *tables = reader_array_for(reader, node, sizeof *tables, &sql->table_count);
    for (struct walk walk = reader_walk(node); tables && reader_next(reader, &walk);) {
        read_table(reader, walk.item, &tables[walk.index]);
        for (size_t i = 0; sql->path && i < walk.index; i++)
            if (strcasecmp(tables[i].name, walk.item.name) == 0)
                reader_fault(reader, walk.item, "repeats \"%s\", since SQL ignores case", tables[i].name);
    }
    sql->tables = tables;
}

static void read_query(struct reader *reader, struct node node, struct sql_query *query)
{
    static const char *const keys[] = {"sql", "description", "params", NULL};
    query->name = reader_name(reader, node);
    reader_object(reader, node, keys);
    query->description = reader_text(reader, reader_member(reader, node, "description"));
    struct node sql = reader_required(reader, node, "sql");
    query->sql = reader_text(reader, sql);
    if (query->sql && !query->sql[0])
        reader_fault(reader, sql, "can't be empty");
    query->params = params_read_query(reader, reader_member(reader, node, "params"));
}

static void read_tables_and_queries(struct reader *reader, struct node node, struct sql_source *sql)
{
    read_tables(reader, reader_member(reader, node, "tables"), sql);

    struct node all = reader_member(reader, node, "queries");
    struct sql_query *queries = reader_array_for(reader, all, sizeof *queries, &sql->query_count);
    for (struct walk walk = reader_walk(all); queries && reader_next(reader, &walk);)
        read_query(reader, walk.item, &queries[walk.index]);
    sql->queries = queries;
}

void sqlite_source_read(struct reader *reader, struct node node, struct source *source)
{
    struct sql_source *sql = &source->sql;
    sql->path = reader_path(reader, reader_required(reader, node, "path"));
    reader_guard_file(reader, sql->path, "database", node);
    read_tables_and_queries(reader, node, sql);
}

void postgres_source_read(struct reader *reader, struct node node, struct source *source)
{
    struct sql_source *sql = &source->sql;
    struct secret_origin origin;
    if (secret_locate(reader, reader_required(reader, node, "url"), node, &origin) < 0)
        return;
    const char *secret = secret_fetch(reader, &origin, reader->arena);
    if (secret)
        sql->url = reader_allocated(reader, arena_printf(reader->arena, "%s%s", origin.prefix, secret));
    read_tables_and_queries(reader, node, sql);

    if (!policy_takes_free_form(sql) || !source->may_receive_confidential || source->is_confidential)
        return;
    reader_fault(reader, node,
                 "takes free-form SQL and may receive confidential data, so it must be confidential");
    reader_hint(reader, "An unmarked key could learn what a marked one sent. Give the source "
                        "\"confidential\": true, or \"may_receive_confidential\": false.");
}

bool policy_takes_free_form(const struct sql_source *source)
{
    return source->all_tables || source->table_count > 0;
}
