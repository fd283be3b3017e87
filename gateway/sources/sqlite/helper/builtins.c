#include "gateway/sources/sqlite/helper/builtins.h"

#include <string.h>

/* Left out: what loads code (load_extension), passes pointers (fts3_tokenizer, fts5), writes (optimize,
 * sqlite_log), reads a table by its name (rtreecheck), or tells of the connection, the file or the build.
 * Some names are only in a newer SQLite than the oldest that Sluis runs on. */
/* clang-format off */
static const char *const functions[] = {
    /* Scalar */
    "abs", "char", "coalesce", "concat", "concat_ws", "format", "glob", "hex", "if", "ifnull", "iif", "instr",
    "length", "like", "likelihood", "likely", "lower", "ltrim", "max", "min", "nullif", "octet_length",
    "printf", "quote", "random", "randomblob", "replace", "round", "rtrim", "sign", "soundex",
    "sqlite_version", "substr", "substring", "trim", "typeof", "unhex", "unicode", "unistr", "unistr_quote",
    "unlikely", "upper", "zeroblob",
    /* Aggregate */
    "avg", "count", "group_concat", "median", "percentile", "percentile_cont", "percentile_disc",
    "string_agg", "sum", "total",
    /* Window */
    "cume_dist", "dense_rank", "first_value", "lag", "last_value", "lead", "nth_value", "ntile",
    "percent_rank", "rank", "row_number",
    /* Date and time */
    "current_date", "current_time", "current_timestamp", "date", "datetime", "julianday", "strftime", "time",
    "timediff", "unixepoch",
    /* Mathematics */
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "ceiling", "cos", "cosh", "degrees",
    "exp", "floor", "ln", "log", "log10", "log2", "mod", "pi", "pow", "power", "radians", "sin", "sinh",
    "sqrt", "tan", "tanh", "trunc",
    /* JSON */
    "->", "->>", "json", "json_array", "json_array_insert", "json_array_length", "json_error_position",
    "json_extract", "json_group_array", "json_group_object", "json_insert", "json_object", "json_patch",
    "json_pretty", "json_quote", "json_remove", "json_replace", "json_set", "json_type", "json_valid",
    "jsonb", "jsonb_array", "jsonb_array_insert", "jsonb_extract", "jsonb_group_array", "jsonb_group_object",
    "jsonb_insert", "jsonb_object", "jsonb_patch", "jsonb_remove", "jsonb_replace", "jsonb_set",
    /* Full-text search, which works only on a full-text table */
    "bm25", "highlight", "match", "matchinfo", "offsets", "snippet",
};
/* clang-format on */

static const char *const fts5_functions[] = {"bm25", "highlight", "snippet"};

static const char *const tables[] = {"json_each", "json_tree"};

static bool contains(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (sqlite3_stricmp(names[i], name) == 0)
            return true;
    return false;
}

bool builtins_has_function(const char *name)
{
    return contains(functions, ARRAY_LEN(functions), name);
}

bool builtins_is_fts5_function(const char *name)
{
    return contains(fts5_functions, ARRAY_LEN(fts5_functions), name);
}

bool builtins_has_table(const char *name)
{
    return contains(tables, ARRAY_LEN(tables), name);
}

int builtins_keep_modules(sqlite3 *db, const char *const *needed, size_t count, struct failure *failure)
{
    AUTO_FREE const char **kept = calloc(ARRAY_LEN(tables) + count + 1, sizeof *kept);
    if (!kept)
        return failure_no_memory(failure);
    memcpy(kept, tables, sizeof tables);
    for (size_t i = 0; i < count; i++)
        kept[ARRAY_LEN(tables) + i] = needed[i];
    int code = sqlite3_drop_modules(db, kept);
    int r = code == SQLITE_OK ? 0 : database_failure(db, code, failure);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(tables); i++)
        r = database_run(db, failure, "SELECT 1 FROM main.%s WHERE 0", tables[i]);
    return r;
}
