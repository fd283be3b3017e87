/* Input: JSON. Its canonical text is valid, has the same value, is its own canonical text, and doesn't depend
 * on how the value was spelt. */
#include "gateway/base/json_canonical.h"
#include "tests/fuzz/support/fuzz.h"

static void respell_number(struct input *input, struct json value, struct buf *out)
{
    const char *text = arena_copy(&input->arena, value.text, value.len);
    /* Past 64 bits, plain digits stay as they are, and any other spelling goes through a double. */
    if (json_integer(value, &(int64_t){0}) == -ERANGE && !strpbrk(text, ".eE")) {
        buf_append_text(out, text);
        return;
    }
    int mantissa_len = (int)strcspn(text, "eE");
    const char *zeros = input_random(input, 2) ? "" : strchr(text, '.') ? "00" : ".0";
    const char *exponent = text[mantissa_len] ? text + mantissa_len : input_random(input, 2) ? "E+0" : "";
    buf_printf(out, "%.*s%s%s", mantissa_len, text, zeros, exponent);
}

static void respell_string(struct input *input, struct json value, struct buf *out)
{
    struct bytes string = require_string(value, &input->arena);
    buf_append_byte(out, '"');
    for (size_t i = 0; i < string.len; i++) {
        unsigned char byte = (unsigned char)string.data[i];
        if (byte < ' ' || byte == '"' || byte == '\\' || (byte < 0x80 && input_random(input, 2)))
            buf_printf(out, "\\u%04X", byte);
        else
            buf_append_byte(out, (char)byte);
    }
    buf_append_byte(out, '"');
}

static void respell(struct input *input, struct json value, struct buf *out);

/* An object's members start at a random one. */
static void respell_items(struct input *input, struct json container, struct buf *out)
{
    struct json_cursor item = json_cursor(container);
    size_t count = json_count(container);
    for (size_t skipped = item.in_object ? input_random(input, count + 1) : 0; skipped > 0; skipped--)
        json_next(&item);
    buf_append_byte(out, container.text[0]);
    for (size_t i = 0; i < count; i++) {
        while (!json_next(&item))
            item = json_cursor(container);
        buf_append_text(out, i > 0 ? " ,\n" : " ");
        if (item.in_object) {
            respell_string(input, item.key, out);
            buf_append_text(out, "\t: ");
        }
        respell(input, item.value, out);
    }
    buf_append_byte(out, container.text[container.len - 1]);
}

static void respell(struct input *input, struct json value, struct buf *out)
{
    enum json_type type = json_type(value);
    if (type == JSON_NUMBER)
        respell_number(input, value, out);
    else if (type == JSON_STRING)
        respell_string(input, value, out);
    else if (type == JSON_ARRAY || type == JSON_OBJECT)
        respell_items(input, value, out);
    else
        buf_append(out, value.text, value.len);
}

static void require_same_value(struct json value, struct json canonical)
{
    REQUIRE(json_type(value) == json_type(canonical) && json_count(value) == json_count(canonical));
    REQUIRE(json_is_true(value) == json_is_true(canonical));
    REQUIRE(json_type(value) != JSON_STRING || json_string_compare(value, canonical) == 0);
    int64_t integer = 0;
    double real = 0, rewritten = 0;
    REQUIRE(json_integer(value, &integer) < 0 || require_integer(canonical) == integer);
    REQUIRE(json_double(value, &real) == json_double(canonical, &rewritten) && real == rewritten);

    struct json_cursor item = json_cursor(value);
    struct json previous_key = {0};
    for (struct json_cursor written = json_cursor(canonical); json_next(&written);
         previous_key = written.key) {
        REQUIRE(!previous_key.text || json_string_compare(previous_key, written.key) < 0);
        if (item.in_object)
            item = json_cursor(value);
        do
            REQUIRE(json_next(&item));
        while (item.in_object && json_string_compare(item.key, written.key) != 0);
        require_same_value(item.value, written.value);
    }
}

static void require_canonical(struct json value, const struct buf *expected)
{
    AUTO_BUF struct buf text = buf_with_limit(expected->len);
    REQUIRE(json_write_canonical(value, &text) == 0 && bytes_equal(bytes_of(&text), bytes_of(expected)));
}

void fuzz_one(struct input *input)
{
    struct json value;
    struct json_fault fault;
    if (json_parse(input->rest.data, input->rest.len, JSON_ANY_KEYS, &value, &fault) < 0)
        return;
    bool has_repeated_key = json_parse(value.text, value.len, JSON_UNIQUE_KEYS, &value, &fault) < 0;
    AUTO_BUF struct buf text = buf_with_limit(SIZE_MAX), respelt = text;
    int r = json_write_canonical(value, &text);
    REQUIRE(r == -ERANGE || r == (has_repeated_key ? -EBADMSG : 0));
    if (r < 0)
        return;

    struct json canonical = require_json(bytes_of(&text), JSON_UNIQUE_KEYS);
    require_same_value(value, canonical);
    require_canonical(canonical, &text);
    respell(input, value, &respelt);
    require_canonical(require_json(bytes_of(&respelt), JSON_UNIQUE_KEYS), &text);

    AUTO_BUF struct buf too_small = buf_with_limit(input_random(input, text.len));
    REQUIRE(json_write_canonical(value, &too_small) == -EMSGSIZE);
}
