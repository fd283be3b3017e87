#include "tests/unit/unit.h"

#include "common/utf8.h"
#include "gateway/base/json_writer.h"

#include <string.h>

static struct json parse(const char *text)
{
    struct json value = {0};
    struct json_fault fault;
    if (json_parse(text, strlen(text), JSON_UNIQUE_KEYS, &value, &fault) < 0)
        fail_msg("%s: %s", text, fault.message);
    return value;
}

static bool parses(const char *text, size_t len, enum json_keys keys)
{
    struct json value;
    struct json_fault fault;
    return json_parse(text, len, keys, &value, &fault) == 0;
}

TEST(only_rfc_8259_is_accepted)
{
    static const char *const pairs[][2] = {
        {" 0 ", " "},           {"10", "01"},
        {"-1", "+1"},           {"1.0", "1."},
        {"0.5", ".5"},          {"1e+5", "1e"},
        {"null", "NaN"},        {"true", "tru"},
        {"[1]", "[1,]"},        {"[1,2]", "[1 2]"},
        {"{\"a\":1}", "{a:1}"}, {"{}", "{} {}"},
        {"\"\\n\"", "\"\n\""},  {"\"\\/\"", "\"\\x\""},
        {"\"é\"", "\"\xE9\""},  {"\"\\ud83d\\ude00\"", "\"\\ud83d\""},
    };
    for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
        assert_true(parses(pairs[i][0], strlen(pairs[i][0]), JSON_ANY_KEYS));
        assert_false(parses(pairs[i][1], strlen(pairs[i][1]), JSON_ANY_KEYS));
    }
}

TEST(nesting_stops_at_the_limit)
{
    char text[2 * (JSON_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_true(parses(text + 1, sizeof text - 2, JSON_ANY_KEYS));
    assert_false(parses(text, sizeof text, JSON_ANY_KEYS));
}

TEST(a_repeated_key_is_found_in_any_spelling_and_placed)
{
    static const char text[] = "{\"x\": [{\"a\": 1}, {\"a\": 1,\n  \"\\u0061\": 2}]}";
    struct json value;
    struct json_fault fault;
    assert_int_equal(json_parse(text, strlen(text), JSON_UNIQUE_KEYS, &value, &fault), -EBADMSG);
    assert_string_equal(fault.path, "x[1].\\u0061");
    assert_int_equal(fault.line, 2);
    assert_int_equal(fault.column, 3);
    assert_true(parses(text, strlen(text), JSON_ANY_KEYS));
}

TEST(integers_are_exact_or_refused)
{
    static const struct {
        const char *text;
        int error;
        int64_t value;
    } cases[] = {
        {"9223372036854775807", 0, INT64_MAX},
        {"-9223372036854775808", 0, INT64_MIN},
        {"0.05e2", 0, 5},
        {"500e-2", 0, 5},
        {"0e99999999999999999999", 0, 0},
        {"9223372036854775808", -ERANGE, 0},
        {"1e99999999999999999999", -ERANGE, 0},
        {"1.0000000000000000001", -EINVAL, 0},
        {"\"5\"", -EINVAL, 0},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int64_t value = 0;
        assert_int_equal(json_integer(parse(cases[i].text), &value), cases[i].error);
        assert_int_equal(value, cases[i].value);
    }
}

TEST(a_nul_does_not_end_a_string)
{
    AUTO_ARENA struct arena arena = {0};
    const char *text = NULL;
    assert_int_equal(json_text(parse("\"a\\u0000b\""), &arena, &text), -EILSEQ);
    assert_int_equal(json_text(parse("\"a\\ud83d\\ude00\\t\""), &arena, &text), 0);
    assert_string_equal(text, "a😀\t");
    struct json object = parse("{\"a\\u0000\": 1, \"a\": true}");
    assert_true(json_is_true(json_member(object, "a")));
    assert_int_equal(json_unknown_key(object, (const char *const[]){"a", NULL}).len, strlen("\"a\\u0000\""));
}

TEST(a_value_is_written_without_its_spaces_but_with_its_strings)
{
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_put_value(&writer, "v", parse("[ \"a \\\\\" , \" \\\" \" ,\n1.50 ]"));
    json_put_ms(&writer, "ms", 1002999);
    json_put_text(&writer, "\xFF", NULL);
    json_end(&writer);
    AUTO_BUF struct buf out = buf_with_limit(256);
    assert_int_equal(json_finish(&writer, &out), 0);
    assert_string_equal(out.data, "{\"v\":[\"a \\\\\",\" \\\" \",1.50],\"ms\":1.002,\"\uFFFD\":null}");
}

TEST(a_writer_that_goes_too_deep_writes_nothing)
{
    for (int depth = JSON_WRITER_DEPTH; depth <= JSON_WRITER_DEPTH + 1; depth++) {
        struct json_writer writer = {0};
        for (int i = 0; i < depth; i++)
            json_begin_array(&writer, NULL);
        AUTO_BUF struct buf out = buf_with_limit(256);
        assert_int_equal(json_finish(&writer, &out) == 0, depth == JSON_WRITER_DEPTH);
        assert_int_equal(out.len > 0, depth == JSON_WRITER_DEPTH);
    }
}

static void assert_read_back(const char *bytes, size_t len, int64_t integer)
{
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_put_bytes(&writer, "s", bytes, len);
    json_put_integer(&writer, "i", integer);
    json_end(&writer);
    AUTO_BUF struct buf written = buf_with_limit(1024);
    assert_int_equal(json_finish(&writer, &written), 0);

    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf repaired = buf_with_limit(1024);
    utf8_append_repaired(&repaired, bytes, len);
    struct json object = parse(written.data);
    const char *read = json_bytes(json_member(object, "s"), &arena, &len);
    assert_int_equal(len, repaired.len);
    assert_memory_equal(read, buf_text(&repaired), len);
    int64_t read_integer = 0;
    assert_int_equal(json_integer(json_member(object, "i"), &read_integer), 0);
    assert_int_equal(read_integer, integer);
}

TEST(any_bytes_and_any_integer_are_read_back)
{
    static const char awkward[] = "\0\1\n\"\\/ u0,:}]\x7F\xC3\xA9\xFF";
    uint64_t seed = 13;
    for (int round = 0; round < 3000; round++) {
        char bytes[12];
        size_t len = unit_random(&seed) % (sizeof bytes + 1);
        for (size_t i = 0; i < len; i++)
            bytes[i] = awkward[unit_random(&seed) % (sizeof awkward - 1)];
        assert_read_back(bytes, len, (int64_t)unit_random(&seed));
    }
}

/* The readers skip the checks that the parser made, so each value that they find must be one. */
static void assert_walkable(struct json value)
{
    assert_true(parses(value.text, value.len, JSON_UNIQUE_KEYS));
    for (struct json_cursor item = json_cursor(value); json_next(&item);) {
        assert_int_equal(json_type(item.key), json_type(value) == JSON_OBJECT ? JSON_STRING : JSON_ABSENT);
        assert_walkable(item.value);
    }
}

TEST(a_damaged_document_is_refused_or_can_be_walked)
{
    static const char whole[] = "{\"a\\\\\": [1, -2.5e3, \"]\\\"\\u00e9\", {}], \"b\": {\"c\": [[], null]}} ";
    static const char tokens[] = "{}[]\",:\\ 0e-u";
    uint64_t seed = 17;
    unsigned accepted = 0;
    for (int round = 0; round < 20000; round++) {
        /* No NUL follows, so AddressSanitizer sees a read past the end. */
        size_t len = round % 8 ? sizeof whole - 1 : 1 + unit_random(&seed) % (sizeof whole - 1);
        AUTO_FREE char *text = malloc(len);
        memcpy(text, whole, len); /* NOLINT(bugprone-not-null-terminated-result) */
        for (int edits = 1 + round % 2; edits > 0; edits--) {
            size_t at = unit_random(&seed) % len;
            text[at] = tokens[unit_random(&seed) % (sizeof tokens - 1)];
        }
        struct json value;
        struct json_fault fault;
        if (json_parse(text, len, JSON_UNIQUE_KEYS, &value, &fault) < 0) {
            assert_true(fault.offset <= len);
            continue;
        }
        assert_walkable(value);
        accepted++;
    }
    assert_in_range(accepted, 500, 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_rfc_8259_is_accepted),
        cmocka_unit_test(nesting_stops_at_the_limit),
        cmocka_unit_test(a_repeated_key_is_found_in_any_spelling_and_placed),
        cmocka_unit_test(integers_are_exact_or_refused),
        cmocka_unit_test(a_nul_does_not_end_a_string),
        cmocka_unit_test(a_value_is_written_without_its_spaces_but_with_its_strings),
        cmocka_unit_test(a_writer_that_goes_too_deep_writes_nothing),
        cmocka_unit_test(any_bytes_and_any_integer_are_read_back),
        cmocka_unit_test(a_damaged_document_is_refused_or_can_be_walked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
