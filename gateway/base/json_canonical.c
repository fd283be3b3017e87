#include "gateway/base/json_canonical.h"

#include "gateway/base/json_writer.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct member {
    struct json key, value;
};

static bool is_plain_digits(struct json number)
{
    for (size_t at = 0; at < number.len; at++)
        if (strchr(".eE", number.text[at]))
            return false;
    return true;
}

static int write_number(struct json value, struct buf *out)
{
    int64_t integer = 0;
    if (json_integer(value, &integer) == 0)
        return buf_printf(out, "%" PRId64, integer);
    if (is_plain_digits(value))
        return buf_append(out, value.text, value.len);

    double number = 0;
    int r = json_double(value, &number);
    if (r < 0)
        return r;
    /* Digits past a double's precision may have been all that kept it from being whole. */
    if (number >= -0x1p63 && number < 0x1p63 && number == (double)(int64_t)number)
        return buf_printf(out, "%" PRId64, (int64_t)number);
    char text[32];
    for (int digits = 1; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    return buf_append_text(out, text);
}

static int write_string(struct json value, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_writer writer = {0};
    size_t len = 0;
    const char *text = json_bytes(value, &arena, &len);
    if (!text)
        return -ENOMEM;
    json_put_bytes(&writer, NULL, text, len);
    return json_finish(&writer, out);
}

static int write_array(struct json array, struct buf *out)
{
    int r = buf_append_byte(out, '[');
    const char *separator = "";
    for (struct json_cursor item = json_cursor(array); r == 0 && json_next(&item); separator = ",") {
        buf_append_text(out, separator);
        r = json_write_canonical(item.value, out);
    }
    return r < 0 ? r : buf_append_byte(out, ']');
}

static int compare_members(const void *left, const void *right)
{
    return json_string_compare(((const struct member *)left)->key, ((const struct member *)right)->key);
}

static int write_object(struct json object, struct buf *out)
{
    size_t count = json_count(object), filled = 0;
    if (count > out->limit)
        return -EMSGSIZE;
    AUTO_FREE struct member *members = calloc(count + 1, sizeof *members);
    if (!members)
        return -ENOMEM;
    for (struct json_cursor member = json_cursor(object); json_next(&member);)
        members[filled++] = (struct member){member.key, member.value};
    qsort(members, count, sizeof *members, compare_members);

    int r = buf_append_byte(out, '{');
    for (size_t i = 0; r == 0 && i < count; i++) {
        if (i > 0 && compare_members(&members[i - 1], &members[i]) == 0)
            return -EBADMSG;
        buf_append_text(out, i > 0 ? "," : "");
        r = write_string(members[i].key, out);
        buf_append_byte(out, ':');
        if (r == 0)
            r = json_write_canonical(members[i].value, out);
    }
    return r < 0 ? r : buf_append_byte(out, '}');
}

int json_write_canonical(struct json value, struct buf *out)
{
    switch (json_type(value)) {
    case JSON_NUMBER:
        return write_number(value, out);
    case JSON_STRING:
        return write_string(value, out);
    case JSON_ARRAY:
        return write_array(value, out);
    case JSON_OBJECT:
        return write_object(value, out);
    case JSON_BOOLEAN:
        return buf_append_text(out, json_is_true(value) ? "true" : "false");
    default:
        return buf_append_text(out, "null");
    }
}
