/* Input: any bytes. The check, the accessors and the writer must agree with each other, and with cJSON. */
#include "common/utf8.h"
#include "tests/fuzz/support/fuzz.h"

#include <cJSON.h>
#include <math.h>

enum {
    CJSON_LONGEST_NUMBER = 63
};

struct walk {
    struct arena *arena;
    bool has_repeated_key, has_long_number;
};

static void check_string(struct json value, struct arena *arena)
{
    struct bytes string = require_string(value, arena);
    REQUIRE(utf8_is_valid(string.data, string.len));
    bool has_nul = strlen(string.data) < string.len;
    const char *text = NULL;
    REQUIRE(json_text(value, arena, &text) == (has_nul ? -EILSEQ : 0));
    REQUIRE(json_string_is(value, string.data) == !has_nul);

    cJSON *other = cJSON_ParseWithLength(value.text, value.len);
    REQUIRE(other && strcmp(other->valuestring, string.data) == 0);
    cJSON_Delete(other);

    struct json_writer writer = {0};
    json_put_bytes(&writer, NULL, string.data, string.len);
    REQUIRE(json_string_compare(require_written(&writer, JSON_ANY_KEYS, arena), value) == 0);
}

static void check_number(struct json value, struct arena *arena)
{
    const char *text = arena_copy(arena, value.text, value.len);
    int64_t integer = 0;
    double real = 0;
    int r = json_integer(value, &integer);
    REQUIRE(json_double(value, &real) == (isinf(strtod(text, NULL)) ? -ERANGE : 0));
    if (!strpbrk(text, ".eE")) {
        errno = 0;
        long long expected = strtoll(text, NULL, 10);
        REQUIRE(errno == ERANGE ? r == -ERANGE : r == 0 && integer == expected);
    }
    if (r < 0)
        return;
    REQUIRE((double)integer == real);
    struct json_writer writer = {0};
    json_put_integer(&writer, NULL, integer);
    REQUIRE(require_integer(require_written(&writer, JSON_ANY_KEYS, arena)) == integer);
}

static void check_key(struct json object, const struct json_cursor *member, struct walk *walk)
{
    check_string(member->key, walk->arena);
    struct json_cursor first = json_cursor(object);
    while (json_next(&first) && json_string_compare(first.key, member->key) != 0)
        continue;
    walk->has_repeated_key |= first.key.text != member->key.text;
    const char *name = NULL;
    if (json_text(member->key, walk->arena, &name) == 0)
        REQUIRE(json_member(object, name).text == first.value.text);
}

/* `copy` is what the writer made of `value`. */
static void check_value(struct json value, struct json copy, unsigned depth, struct walk *walk)
{
    enum json_type type = json_type(value);
    REQUIRE(json_type(copy) == type);
    if (type != JSON_ARRAY && type != JSON_OBJECT) {
        REQUIRE(require_json((struct bytes){value.text, value.len}, JSON_ANY_KEYS).len == value.len);
        REQUIRE(bytes_equal((struct bytes){value.text, value.len}, (struct bytes){copy.text, copy.len}));
        walk->has_long_number |= type == JSON_NUMBER && value.len > CJSON_LONGEST_NUMBER;
        if (type == JSON_STRING)
            check_string(value, walk->arena);
        if (type == JSON_NUMBER)
            check_number(value, walk->arena);
        return;
    }
    REQUIRE(depth < JSON_MAX_DEPTH);
    struct json_cursor item = json_cursor(value), copied = json_cursor(copy);
    while (json_next(&item)) {
        REQUIRE(json_next(&copied));
        if (type == JSON_OBJECT) {
            REQUIRE(json_string_compare(item.key, copied.key) == 0);
            check_key(value, &item, walk);
        }
        check_value(item.value, copied.value, depth + 1, walk);
    }
    REQUIRE(!json_next(&copied));
}

static void check_fault(struct bytes text, const struct json_fault *fault)
{
    REQUIRE(fault->offset <= text.len && fault->message[0]);
    REQUIRE(fault->line >= 1 && fault->column >= 1 && fault->line + fault->column <= fault->offset + 2);
    REQUIRE(utf8_is_valid(fault->message, strlen(fault->message)));
    REQUIRE(utf8_is_valid(fault->path, strlen(fault->path)));
}

static void check_writer_takes_any_bytes(struct bytes text, struct arena *arena)
{
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_put_bytes(&writer, arena_copy(arena, text.data, text.len), text.data, text.len);
    json_end(&writer);
    struct json_cursor member = json_cursor(require_written(&writer, JSON_UNIQUE_KEYS, arena));
    REQUIRE(json_next(&member));
    REQUIRE(bytes_equal(require_string(member.value, arena), text) == utf8_is_valid(text.data, text.len));
}

void fuzz_one(struct input *input)
{
    struct bytes text = input->rest;
    check_writer_takes_any_bytes(text, &input->arena);

    struct json value;
    struct json_fault fault;
    int unique = json_parse(text.data, text.len, JSON_UNIQUE_KEYS, &value, &fault);
    if (unique < 0)
        check_fault(text, &fault);
    if (json_parse(text.data, text.len, JSON_ANY_KEYS, &value, &fault) < 0) {
        REQUIRE(unique == -EBADMSG);
        check_fault(text, &fault);
        return;
    }
    REQUIRE(utf8_is_valid(text.data, text.len));

    struct json_writer writer = {0};
    struct walk walk = {.arena = &input->arena};
    json_put_value(&writer, NULL, value);
    check_value(value, require_written(&writer, JSON_ANY_KEYS, &input->arena), 0, &walk);
    REQUIRE(walk.has_repeated_key == (unique < 0));

    cJSON *other = cJSON_ParseWithLength(text.data, text.len);
    REQUIRE(other ? (size_t)cJSON_GetArraySize(other) == json_count(value) : walk.has_long_number);
    cJSON_Delete(other);
}
