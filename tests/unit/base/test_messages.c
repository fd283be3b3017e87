/* The modules that word messages: names, problem and log. */
#include "tests/unit/unit.h"

#include "common/utf8.h"
#include "gateway/base/log.h"
#include "gateway/base/names.h"

#include <string.h>

TEST(the_nearest_name_forgives_swaps_case_and_a_missing_unit)
{
    static const char *const names[] = {"queue", "sources", "server", "timeout_ms", NULL};
    assert_string_equal(names_nearest("soruces", names), "sources");
    assert_string_equal(names_nearest("SERVER", names), "server");
    assert_string_equal(names_nearest("time", names), "timeout_ms");
    assert_null(names_nearest("a", (const char *const[]){NULL}));
}

TEST(an_identifier_is_short_ascii_and_starts_with_no_digit)
{
    char longest[NAME_MAX_LEN + 2] = "";
    memset(longest, 'a', NAME_MAX_LEN + 1);
    assert_true(names_is_identifier("_a1") && names_is_identifier(longest + 1));
    const char *const others[] = {"", "1a", "a-b", "é", longest};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(names_is_identifier(others[i]));
}

TEST(a_problem_can_wrap_its_own_detail)
{
    struct problem problem;
    problem_set(&problem, PROBLEM_DENIED, "inner");
    problem_hint(&problem, "stale");
    assert_int_equal(problem_set(&problem, PROBLEM_SOURCE_FAILED, "outer: %s", problem.detail), PROBLEM);
    assert_string_equal(problem.detail, "outer: inner");
    assert_string_equal(problem.hint, "");
    assert_int_equal(problem_http_status(problem.code), 502);
}

TEST(a_long_detail_is_cut_between_characters_and_says_so)
{
    AUTO_BUF struct buf text = buf_with_limit(SIZE_MAX);
    for (int i = 0; i < 1000; i++)
        buf_append_text(&text, "€");
    for (int shift = 0; shift < 3; shift++) {
        struct problem problem;
        problem_set(&problem, PROBLEM_DENIED, "%*s%s", shift, "", text.data);
        size_t len = strlen(problem.detail);
        assert_true(utf8_is_valid(problem.detail, len));
        assert_string_equal(problem.detail + len - strlen("€..."), "€...");
    }
}

TEST(logged_text_cannot_break_a_line_or_steer_a_terminal)
{
    static const char text[] = "é\n\x1b[2J\0\xC2\x9B\xFF";
    AUTO_BUF struct buf out = buf_with_limit(64);
    assert_int_equal(log_append_escaped(&out, text, sizeof text - 1), 0);
    assert_string_equal(out.data, "é\\n\\x1b[2J\\x00\\xc2\\x9b\\xff");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_nearest_name_forgives_swaps_case_and_a_missing_unit),
        cmocka_unit_test(an_identifier_is_short_ascii_and_starts_with_no_digit),
        cmocka_unit_test(a_problem_can_wrap_its_own_detail),
        cmocka_unit_test(a_long_detail_is_cut_between_characters_and_says_so),
        cmocka_unit_test(logged_text_cannot_break_a_line_or_steer_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
