#include "gateway/backends/native/choice.h"

#include <ctype.h>
#include <string.h>

enum {
    /* Longer code takes longer to compile than a choice could save. */
    MOST_CODE_BYTES = 64 * 1024
};

/* The standard modules that small scripts use most. Each one more makes every fork a little slower, and those
 * with a fork handler, such as random, much slower. */
const char *const choice_light_modules[] = {
    "base64",    "bisect", "collections", "copy",      "csv",      "datetime", "decimal",  "fractions",
    "functools", "heapq",  "io",          "itertools", "json",     "math",     "operator", "os",
    "pathlib",   "re",     "string",      "sys",       "textwrap", "time",     "typing",   NULL};

static const char *const chart_words[] = {"matplotlib", "seaborn",   "pylab", ".plot",
                                          ".hist(",     ".boxplot(", NULL};
/* matplotlib reads these settings as it is imported, so such code has to import it itself. */
static const char *const chart_setting_words[] = {"matplotlibrc", "MATPLOTLIBRC", "MPL", NULL};
/* With these, code can use a module that no statement names. */
static const char *const loading_words[] = {"__import__", "sys.modules", NULL};

static bool mentions(const struct job_outline *job, const char *word, size_t len)
{
    return memmem(job->code, job->code_len, word, len) != NULL;
}

static bool mentions_any(const struct job_outline *job, const char *const *words)
{
    while (*words && !mentions(job, *words, strlen(*words)))
        words++;
    return *words != NULL;
}

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '.' || (unsigned char)byte >= 0x80;
}

static bool is_word(const char *text, size_t len, const char *word)
{
    return len == strlen(word) && memcmp(text, word, len) == 0;
}

static bool is_light(const char *name, size_t len)
{
    const char *dot = memchr(name, '.', len);
    const char *const *module = choice_light_modules;
    while (*module && !is_word(name, dot ? (size_t)(dot - name) : len, *module))
        module++;
    return *module != NULL;
}

/* It reads comments and strings as code, which errs towards the usual template. */
static bool imports_only_light_modules(const struct job_outline *job)
{
    const char *previous = "", *end = job->code + job->code_len;
    size_t previous_len = 0;
    bool follows_from = false, previous_follows_from = false, is_in_list = false, expects_module = false;
    for (const char *at = job->code; at < end;) {
        size_t len = 0;
        while (at + len < end && is_in_name(at[len]))
            len++;
        if (len == 0) {
            is_in_list &= *at != '\n' && *at != ';';
            expects_module |= is_in_list && *at == ',';
            at++;
            continue;
        }
        bool is_import = is_word(at, len, "import");
        if ((expects_module && !is_light(at, len)) ||
            (is_import && previous_follows_from && !is_light(previous, previous_len)))
            return false;
        expects_module = is_import && !previous_follows_from;
        is_in_list |= expects_module;
        previous_follows_from = follows_from;
        follows_from = is_word(at, len, "from");
        previous = at;
        previous_len = len;
        at += len;
    }
    return true;
}

enum template_kind choose_template_for(const struct job_outline *job, const struct text_list *preload)
{
    if (job->is_duckdb)
        return TEMPLATE_DUCKDB;
    if (!job->is_python)
        return job->has_inputs ? TEMPLATE_USUAL : TEMPLATE_LIGHT;
    if (job->code_len > MOST_CODE_BYTES)
        return TEMPLATE_USUAL;
    if (mentions_any(job, chart_words))
        return mentions_any(job, chart_setting_words) ? TEMPLATE_USUAL : TEMPLATE_CHARTS;
    for (size_t i = 0; i < preload->count; i++)
        if (mentions(job, preload->items[i], strcspn(preload->items[i], ".")))
            return TEMPLATE_USUAL;
    /* Reading an input may take pandas. */
    bool needs_little =
        !job->has_inputs && !mentions_any(job, loading_words) && imports_only_light_modules(job);
    return needs_little ? TEMPLATE_LIGHT : TEMPLATE_USUAL;
}
