#include "gateway/run/fields.h"

#include "common/utf8.h"
#include "gateway/base/names.h"

#include <inttypes.h>

struct json field_optional(struct json object, const char *name)
{
    struct json value = json_member(object, name);
    return json_type(value) == JSON_NULL ? (struct json){0} : value;
}

int field_require_type(struct json value, enum json_type type, const char *name, struct problem *problem)
{
    if (json_type(value) == type)
        return 0;
    return problem_invalid(problem, "%s must be %s, not %s.", name, json_type_name(type),
                           json_type_name(json_type(value)));
}

int field_refuse_unknown(struct json object, const char *const *known, struct problem *problem)
{
    struct json key = json_unknown_key(object, known);
    if (!key.text)
        return 0;
    AUTO_BUF struct buf name = buf_with_limit(MEGABYTE);
    AUTO_BUF struct buf list = buf_with_limit(MEGABYTE);
    buf_append(&name, key.text + 1, utf8_prefix_len(key.text + 1, key.len - 2, FIELD_QUOTED_MAX_CHARS));
    names_join(&list, known);
    problem_invalid(problem, "The key \"%s\" is not known here.", buf_text(&name));
    return problem_hint(problem, "The nearest is \"%s\". The keys are: %s.",
                        names_nearest(buf_text(&name), known), buf_text(&list));
}

int field_read_text(struct arena *arena, struct json value, const char *name, const char **out,
                    struct problem *problem)
{
    if (!value.text)
        return 0;
    int r = json_text(value, arena, out);
    if (r == -EINVAL)
        return field_require_type(value, JSON_STRING, name, problem);
    if (r == -EILSEQ)
        return problem_invalid(problem, "%s must not hold a NUL character.", name);
    return r < 0 ? problem_no_memory(problem) : 0;
}

int field_read_bytes(struct arena *arena, struct json value, const char *name, const char **data, size_t *len,
                     struct problem *problem)
{
    if (field_require_type(value, JSON_STRING, name, problem) < 0)
        return PROBLEM;
    *data = json_bytes(value, arena, len);
    return *data ? 0 : problem_no_memory(problem);
}

int field_read_count(struct json value, const char *name, int64_t most, int64_t *out, struct problem *problem)
{
    if (!value.text || (json_integer(value, out) == 0 && *out >= 1 && *out <= most))
        return 0;
    return problem_invalid(problem, "%s must be a whole number from 1 to %" PRId64 ".", name, most);
}
