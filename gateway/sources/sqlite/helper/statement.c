#include "gateway/sources/sqlite/helper/statement.h"

#include <string.h>

enum {
    SQL_MAX_MB = 1
};

static const char *skip_past(const char *text, const char *end)
{
    const char *found = strstr(text, end);
    return found ? found + strlen(end) : text + strlen(text);
}

static const char *skip_filler(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\n\f\r;");
        if (text[0] == '-' && text[1] == '-')
            text = skip_past(text + 2, "\n");
        else if (text[0] == '/' && text[1] == '*')
            text = skip_past(text + 2, "*/");
        else
            return text;
    }
}

int statement_check_start(const char *sql, const char **start, struct failure *failure)
{
    static const char *const keywords[] = {"SELECT", "VALUES", "WITH"};
    if (strlen(sql) > SQL_MAX_MB * MEGABYTE) {
        failure_set(failure, SQL_FAILURE_STATEMENT, "The SQL is longer than %d MB.", SQL_MAX_MB);
        return failure_hint(failure, "Give long values in `params`.");
    }
    const char *word = skip_filler(sql);
    for (size_t i = 0; i < ARRAY_LEN(keywords); i++) {
        if (strncasecmp(word, keywords[i], strlen(keywords[i])) == 0) {
            *start = word;
            return 0;
        }
    }
    failure_set(failure, SQL_FAILURE_STATEMENT, "The SQL must start with SELECT, VALUES or WITH.");
    return failure_hint(failure,
                        "The database is read-only. The list of sources has its tables and columns.");
}

int statement_check_tail(const char *tail, struct failure *failure)
{
    if (*skip_filler(tail) == '\0')
        return 0;
    failure_set(failure, SQL_FAILURE_STATEMENT, "The SQL holds more than one statement.");
    return failure_hint(failure, "Give each statement as an input of its own.");
}
