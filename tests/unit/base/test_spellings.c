#include "tests/unit/unit.h"

#include "gateway/base/json_canonical.h"
#include "gateway/base/timestamp.h"

#include <string.h>

static int write_canonical(const char *text, struct buf *out)
{
    struct json value = {0};
    struct json_fault fault;
    assert_int_equal(json_parse(text, strlen(text), JSON_ANY_KEYS, &value, &fault), 0);
    return json_write_canonical(value, out);
}

TEST(each_value_has_one_spelling)
{
    static const char *const cases[][2] = {
        {"20.0", "20"},
        {"2e1", "20"},
        {"-0.0", "0"},
        {"1e-999", "0"},
        {"1.00000000000000000000001", "1"},
        {"0.10000000000000000001", "0.1"},
        {"0.30000000000000004", "0.30000000000000004"},
        {"15E-8", "1.5e-07"},
        {"9007199254740993.0", "9007199254740993"},
        {"123456789012345678901234567890", "123456789012345678901234567890"},
        {"\"\\u0041\\/\\u00e9\\u000A\\u0000\"", "\"A/\xC3\xA9\\n\\u0000\""},
        {" { \"b\" : [ true , null ] , \"\\u0061\" : { } } ", "{\"a\":{},\"b\":[true,null]}"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUF struct buf out = buf_with_limit(100);
        assert_int_equal(write_canonical(cases[i][0], &out), 0);
        assert_string_equal(out.data, cases[i][1]);
    }
}

TEST(what_has_no_single_spelling_or_is_too_long_is_refused)
{
    static const struct {
        const char *text;
        int result;
    } cases[] = {{"{\"a\":1,\"\\u0061\":1}", -EBADMSG},
                 {"1e999", -ERANGE},
                 {"[1,2,3,4,55]", -EMSGSIZE},
                 {"[1,2,3,4, 5]", 0}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUF struct buf out = buf_with_limit(11);
        assert_int_equal(write_canonical(cases[i].text, &out), cases[i].result);
    }
}

TEST(times_are_read_as_people_write_them)
{
    static const char *const cases[][2] = {
        {"2024-02-29", "2024-02-29T00:00:00.000Z"},
        {"2024-02-29 09:05", "2024-02-29T09:05:00.000Z"},
        {"2024-03-01T00:30:07.25+01:00", "2024-02-29T23:30:07.250Z"},
        {"2024-03-01T00:30:07Z", "2024-03-01T00:30:07.000Z"},
        {"36h", "1970-01-01T12:00:00.000Z"},
        {"2023-02-29", NULL},
        {"24-02-01", NULL},
        {"2024-02-01T", NULL},
        {"2024-02-01x", NULL},
        {"5w", NULL},
        {"", NULL},
        {"7", NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int64_t ms = 0;
        assert_int_equal(timestamp_parse(cases[i][0], 2 * MS_PER_DAY, &ms), cases[i][1] ? 0 : -EINVAL);
        if (cases[i][1])
            assert_string_equal(timestamp_of(ms).text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_value_has_one_spelling),
        cmocka_unit_test(what_has_no_single_spelling_or_is_too_long_is_refused),
        cmocka_unit_test(times_are_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
