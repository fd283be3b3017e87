/* The pure parts of paging, retries and the proxy's address check. */
#include "gateway/sources/http/address.h"
#include "gateway/sources/http/link_header.h"
#include "gateway/sources/http/retry.h"
#include "gateway/sources/http/url.h"
#include "tests/unit/unit.h"

TEST(the_next_link_is_found_however_it_is_written)
{
    static const char *const links[] = {
        "<n,;>; rel=\"next\"",
        "<n,;>;REL=Next",
        "<n,;> ; rel = 'next' ;",
        ",<p>; rel=prev, <n,;>; rel=\"last next\",",
        "<p>; title=\"a \\\", <x>; rel=next\"; rel=prev, <n,;>; crossorigin; rel=next",
        "<x>; anchor=\"#other\"; rel=next, <n,;>; rel=next, <n,;>; rel=next",
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(links); i++) {
        const char *next = NULL;
        assert_int_equal(link_header_find_next(links[i], &arena, &next), 0);
        assert_non_null(next);
        assert_string_equal(next, "n,;");
    }
}

TEST(only_links_that_are_understood_can_end_the_pages)
{
    static const char *const ends[] = {NULL, "", "<a>", "<a>; rel=next-archive", "<a>; rel=prev; rel=next"};
    static const char *const faults[] = {"a; rel=next",
                                         "<a; rel=next",
                                         "<a> rel=next",
                                         "<a>; rel=\"next",
                                         "<a>; rel=prev <b>; rel=next",
                                         "<a>; title=\"\\",
                                         "<a>; rel=next, <b>; rel=next"};
    AUTO_ARENA struct arena arena = {0};
    const char *next = "";
    for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
        assert_int_equal(link_header_find_next(ends[i], &arena, &next), 0);
        assert_null(next);
    }
    for (size_t i = 0; i < ARRAY_LEN(faults); i++)
        assert_int_equal(link_header_find_next(faults[i], &arena, &next), -EBADMSG);
}

TEST(a_query_value_replaces_each_spelling_of_its_name)
{
    AUTO_ARENA struct arena arena = {0};
    const struct url *base = NULL, *url = NULL;
    const char *fault = NULL;
    assert_int_equal(url_parse_base("https://api.example", &arena, &base, &fault), 0);
    assert_int_equal(url_extend(base, "/x?key=1&keys=2&%6Bey&&ke=%&k%", &arena, &url), 0);
    assert_int_equal(url_with_query_value(url, "key", "a&b", &arena, &url), 0);
    assert_string_equal(url_text(url), "https://api.example/x?keys=2&ke=%&k%&key=a%26b");
}

TEST(retry_after_is_seconds_or_a_date)
{
    const char *date = "Thu, 01 Jan 1970 00:01:00 GMT";
    assert_int_equal(retry_after_ms("120", NULL, 0), 120000);
    assert_int_equal(retry_after_ms("0.5", NULL, 0), 500);
    assert_int_equal(retry_after_ms("99999999999999999999999", NULL, 0), 7 * 86400000);
    assert_int_equal(retry_after_ms(date, NULL, 20000), 40000);
    assert_int_equal(retry_after_ms(date, "Thu, 01 Jan 1970 00:00:57 GMT", 999999), 3000);
    assert_int_equal(retry_after_ms(date, NULL, 999999), 0);
    assert_int_equal(retry_after_ms("-5", NULL, 0), 0);
    assert_int_equal(retry_after_ms("soon", NULL, 0), 0);
    assert_int_equal(retry_after_ms(NULL, NULL, 0), 0);
}

TEST(the_backoff_doubles_up_to_its_ceiling)
{
    uint64_t seed = 1;
    for (unsigned i = 0; i < 1000; i++) {
        uint64_t most = i % 10 < 7 ? 100ULL << i % 10 : 10000;
        assert_in_range(retry_backoff_ms(i % 10, unit_random(&seed)), most / 2, most);
    }
}

TEST(a_host_that_is_written_as_an_address_is_judged_without_a_look_up)
{
    static const char *const never[] = {"169.254.169.254", "0xA9FEA9FE", "[fe80::1]", "[::ffff:169.254.0.1]"};
    static const char *const others[] = {"api.example", "10.0.0.1", "[::1]", "169.254.example"};
    for (size_t i = 0; i < ARRAY_LEN(never); i++)
        assert_true(address_host_is_never(never[i]));
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(address_host_is_never(others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_next_link_is_found_however_it_is_written),
        cmocka_unit_test(only_links_that_are_understood_can_end_the_pages),
        cmocka_unit_test(a_query_value_replaces_each_spelling_of_its_name),
        cmocka_unit_test(retry_after_is_seconds_or_a_date),
        cmocka_unit_test(the_backoff_doubles_up_to_its_ceiling),
        cmocka_unit_test(a_host_that_is_written_as_an_address_is_judged_without_a_look_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
