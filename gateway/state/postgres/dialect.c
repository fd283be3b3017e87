#include "gateway/state/postgres/dialect.h"

#include <ctype.h>
#include <string.h>

/* The first that fits is taken. */
static const char *const phrases[][2] = {
    {"INSERT OR ABORT", "INSERT"},  {"INTEGER", "BIGINT"}, {"BLOB", "BYTEA"},
    {"AS TEXT", "AS TEXT"}, /* a cast takes no collation */
    {"TEXT", "TEXT COLLATE \"C\""},
};

static bool is_of_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

/* Gives the length of what it took. */
static size_t translate_word(const char *sql, struct buf *out)
{
    for (size_t i = 0; i < ARRAY_LEN(phrases); i++) {
        size_t len = strlen(phrases[i][0]);
        if (strncmp(sql, phrases[i][0], len) == 0 && !is_of_word(sql[len])) {
            buf_append_text(out, phrases[i][1]);
            return len;
        }
    }
    size_t len = 1;
    while (is_of_word(sql[len]))
        len++;
    buf_append(out, sql, len);
    return len;
}

int dialect_translate(const char *sql, struct buf *out)
{
    long count = 0;
    for (size_t len; *sql; sql += len) {
        const char *closing = *sql == '\'' || *sql == '"' ? strchr(sql + 1, *sql) : NULL;
        long number = *sql == '?' ? strtol(sql + 1, NULL, 10) : 0;
        count = number > count ? number : count;
        len = closing ? (size_t)(closing - sql) + 1 : 1;
        if (is_of_word(*sql))
            len = translate_word(sql, out);
        else
            buf_append(out, number > 0 ? "$" : sql, len);
    }
    return (int)count;
}

bool dialect_gives_no_rows(const char *sql)
{
    static const char *const changes[] = {"INSERT ", "UPDATE ", "DELETE "};
    for (size_t i = 0; i < ARRAY_LEN(changes); i++)
        if (strncmp(sql, changes[i], strlen(changes[i])) == 0)
            return !strcasestr(sql, "RETURNING");
    return false;
}
