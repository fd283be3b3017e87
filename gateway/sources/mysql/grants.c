#include "gateway/sources/mysql/grants.h"

#include "gateway/sources/mysql/attribute_type.h"
#include "gateway/sources/mysql/rules.h"

/* The two halves of sql/grants.sql lie on either side of this line, where the policy's own part goes. */
#define POLICY_LINE "-- POLICY\n"

__asm__(".pushsection .rodata\n"
        "my_grants_sql: .incbin \"" SQL_FOLDER "/grants.sql\"\n"
        ".byte 0\n"
        ".popsection");
extern const char my_grants_sql[] __attribute__((visibility("hidden")));

/* Copies part of sql/grants.sql, with the names of the rules' database and of the source's in place. */
static void write_script(const struct my_database *database, const char *at, const char *end, struct buf *out)
{
    for (; at < end; at++) {
        if (strncmp(at, "{home}", strlen("{home}")) == 0)
            buf_append_text(out, database->home);
        else if (strncmp(at, "{name}", strlen("{name}")) == 0)
            my_write_string(database->url.database, out);
        else if (strncmp(at, "{user}", strlen("{user}")) == 0)
            my_write_string(database->url.user, out);
        else {
            buf_append_byte(out, *at);
            continue;
        }
        at = strchr(at, '}');
    }
}

static void write_row(const char *into, const char *table, const char *column, const char *mask,
                      struct buf *out)
{
    buf_printf(out, "INSERT INTO %s VALUES (", into);
    my_write_string(table, out);
    if (column) {
        buf_append_text(out, ", ");
        my_write_string(column, out);
    }
    buf_printf(out, "%s);\n", mask);
}

static int write_queried_tables(const struct sql_query *query, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct sql_words words;
    if (sql_words_split(query->sql, &my_dialect, &arena, &words) < 0)
        return -ENOMEM;
    for (size_t at = 0; at < words.count; at++) {
        const char *table = sql_reads_table_at(&words, at);
        if (table)
            write_row("`sluis$queried`", table, NULL, "", out);
    }
    return 0;
}

static int write_wanted(const struct sql_source *sql, struct buf *out)
{
    buf_printf(out, "SET @sluis_all_tables = %d;\n", sql->all_tables);
    for (const struct sql_table *table = sql->tables; table < sql->tables + sql->table_count; table++) {
        if (table->all_columns)
            write_row("`sluis$listed`", table->name, "", "", out);
        for (size_t i = 0; i < table->columns.count; i++)
            write_row("`sluis$listed`", table->name, table->columns.items[i], "", out);
    }
    for (size_t i = 0; !sql_source_takes_free_form(sql) && i < sql->query_count; i++)
        if (write_queried_tables(&sql->queries[i], out) < 0)
            return -ENOMEM;
    for (const struct sql_rule *rule = sql->rules.items; rule < sql->rules.items + sql->rules.count; rule++) {
        write_row("`sluis$ruled`", rule->table, NULL, "", out);
        for (size_t i = 0; i < rule->mask_count; i++)
            write_row("`sluis$masks`", rule->table, rule->masks[i].column,
                      rule->masks[i].kind == SQL_MASK_NULL ? ", 'null'" : ", 'pseudonym'", out);
    }
    return 0;
}

static int write_secret(const struct my_database *database, struct buf *out)
{
    const char *secret = database->sql->rules.pseudonym_secret;
    AUTO_BUF struct buf keys = buf_with_limit(4UL * SQL_HMAC_BLOCK_BYTES);
    if (secret && sql_rules_write_hmac_keys(secret, &keys) < 0)
        return -ENOMEM;
    return buf_printf(out, "INSERT INTO `sluis$secret` VALUES (1, x'%.*s', x'%s', '%s', '');\n",
                      2 * SQL_HMAC_BLOCK_BYTES, buf_text(&keys), buf_text(&keys) + keys.len / 2,
                      database->digest.text);
}

/* An expression for the type's name, as the script's function `typed` takes it. */
static void write_type(const char *home, const struct sql_rule *rule, const struct my_attribute_type *type,
                       struct buf *out)
{
    static const char *const names[] = {[MY_TYPE_OPEN] = "",
                                        [MY_TYPE_BOOLEAN] = "boolean",
                                        [MY_TYPE_NUMBER] = "number",
                                        [MY_TYPE_DATE] = "date",
                                        [MY_TYPE_TEXT] = "text"};
    for (size_t i = 0; i < type->column_count; i++)
        buf_printf(out, "%s.type_beside(", home);
    my_write_string(names[type->kind], out);
    for (size_t i = 0; i < type->column_count; i++) {
        buf_append_text(out, ", ");
        my_write_string(rule->table, out);
        buf_append_text(out, ", ");
        my_write_string(type->columns[i], out);
        buf_append_text(out, ", @sluis_condition)");
    }
}

/* An argument of CONCAT. The server would read 'north' as the number 0, so all but text goes through a
 * function that refuses what isn't of its type. */
static int write_placeholder(const struct my_database *database, const struct sql_rule *rule, size_t index,
                             struct my_tokens condition, const struct my_token *token, struct buf *out,
                             struct problem *problem)
{
    const char *home = database->home;
    struct my_attribute_type type = my_attribute_type(condition, token);
    if (type.kind == MY_TYPE_UNKNOWN) {
        problem_set(problem, PROBLEM_INVALID_POLICY,
                    "The rule of %s doesn't show whether :%s is a number or text.", rule->table, token->name);
        return problem_hint(problem,
                            "Compare it with a table's column. Or write (:%s + 0) for a number, and "
                            "CONCAT(the other side) = :%s for text.",
                            token->name, token->name);
    }
    size_t number = my_rules_first_number(&database->sql->rules, rule) + index;
    bool takes_list = rule->placeholders[index].takes_list;
    if (takes_list)
        buf_printf(out, ", ' SELECT ', %s.typed('sluis_item', ", home);
    else
        buf_printf(out, ", ' ', %s.typed('%s.attribute_%zu()', ", home, home, number);
    write_type(home, rule, &type, out);
    buf_append_text(out, "), ' ");
    if (takes_list)
        buf_printf(out,
                   "FROM JSON_TABLE(%s.attribute_%zu(), ''$[*]'' COLUMNS (sluis_item TEXT CHARSET utf8mb4 "
                   "PATH ''$'' ERROR ON ERROR)) sluis_items ",
                   home, number);
    buf_append_text(out, "', ");
    return 0;
}

static int write_view(const struct my_database *database, const struct sql_rule *rule, struct buf *out,
                      struct problem *problem)
{
    AUTO_ARENA struct arena arena = {0};
    const char *condition = rule->condition ? rule->condition : "TRUE", *copied = condition;
    struct my_tokens tokens;
    if (my_tokenize(condition, &arena, &tokens, problem) < 0)
        return sql_source_blame_policy(database->source, NULL, problem);
    size_t first = my_rules_first_number(&database->sql->rules, rule), index = 0;
    for (size_t i = first; i < first + rule->placeholder_count; i++)
        buf_printf(out,
                   "CREATE FUNCTION %s.attribute_%zu() RETURNS LONGTEXT CHARSET utf8mb4 COLLATE utf8mb4_bin\n"
                   "  DETERMINISTIC NO SQL RETURN %s.required(@sluis_%zu);\n",
                   database->home, i, database->home, i);
    buf_append_text(out, "SET @sluis_condition = ");
    my_write_string(condition, out);
    if (my_rules_write_attributes(&database->sql->rules, rule, NULL, out, problem) < 0)
        return PROBLEM;
    buf_printf(out, ";\nSET @sluis_sql = CONCAT(%s.view_head(", database->home);
    my_write_string(rule->table, out);
    buf_append_text(out, "), ");
    for (const struct my_token *token = tokens.items;; token++) {
        bool is_last = token->kind == MY_TOKEN_END;
        if (!is_last && (token->kind != MY_TOKEN_PLACEHOLDER || index == rule->placeholder_count))
            continue;
        const char *text = arena_copy(&arena, copied, (size_t)(token->start - copied));
        if (!text)
            return problem_no_memory(problem);
        my_write_string(text, out);
        if (is_last)
            break;
        if (write_placeholder(database, rule, index++, tokens, token, out, problem) < 0)
            return PROBLEM;
        copied = token->end;
    }
    buf_printf(out, ", %s.view_tail(", database->home);
    my_write_string(rule->table, out);
    buf_append_text(out, "), '" MY_BARRIER "');\nPREPARE view_ FROM @sluis_sql;\nEXECUTE view_;\n");
    return 0;
}

int my_grants_write(const struct source *source, struct buf *out, struct problem *problem)
{
    struct my_database database;
    if (my_database_read(source, &database, problem) < 0)
        return PROBLEM;
    const struct sql_rules *rules = &database.sql->rules;
    const char *middle = strstr(my_grants_sql, POLICY_LINE);
    buf_printf(out, "-- Makes the account of the source %s match the policy.\n%s", source->name,
               rules->pseudonym_secret ? "-- KEEP IT PRIVATE: it is as good as the pseudonyms' secret.\n"
                                       : "");
    write_script(&database, my_grants_sql, middle, out);
    buf_append_text(out, "-- What the policy says.\n");
    if (write_wanted(database.sql, out) < 0 || write_secret(&database, out) < 0)
        return problem_no_memory(problem);
    /* A condition's tables are looked up in the current database. */
    buf_append_text(out, "CALL check_policy();\nUSE ");
    my_write_name(database.url.database, out);
    buf_append_text(out, ";\n");
    for (size_t i = 0; i < rules->count; i++)
        if (write_view(&database, &rules->items[i], out, problem) < 0)
            return PROBLEM;
    write_script(&database, middle + strlen(POLICY_LINE), strchr(middle, '\0'), out);
    if (rules->count == 0)
        buf_printf(out, "DROP DATABASE %s;\n", database.home);
    return out->error < 0 ? problem_no_memory(problem) : 0;
}
