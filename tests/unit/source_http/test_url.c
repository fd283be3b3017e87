#include "gateway/sources/http/url.h"

#include "tests/unit/unit.h"

#include <string.h>

#define BASE "https://api.example/v1"

static const struct url *parse_base(const char *text, struct arena *arena)
{
    const struct url *base = NULL;
    const char *fault = NULL;
    assert_int_equal(url_parse_base(text, arena, &base, &fault), 0);
    return base;
}

/* Where a redirect from BASE/orders/7?page=1 leads, or NULL if it is refused. */
static const char *follow(const char *reference, struct arena *arena)
{
    const struct url *base = parse_base(BASE, arena), *current = NULL, *next = NULL;
    assert_int_equal(url_extend(base, "/orders/7?page=1", arena, &current), 0);
    int r = url_follow(base, current, reference, arena, &next);
    assert_true(r == 0 || r == -EPERM);
    return r == 0 ? url_text(next) : NULL;
}

TEST(a_base_must_be_a_plain_http_url)
{
    static const struct {
        const char *text, *fault;
    } cases[] = {
        {"api.example", "http://"},
        {"ftp://api.example", "http://"},
        {"file:///etc", "http://"},
        {"http:/api.example", "http://"},
        {"http:///api.example", "no host"},
        {"https://user:word@api.example", "user"},
        {"https://@api.example", "user"},
        {"https://api.example/?", "query"},
        {"https://api.example?a=1", "query"},
        {"https://api.example/#top", "fragment"},
        {"https://api.example:0", "valid"},
        {"https://api.example:65536", "valid"},
        {"https://api.example/a b", "valid"},
        {"https://api.example\\v1", "valid"},
        {"https://api.example/..;/v1", "valid"},
        {"http://[::1%25lo]/", "valid"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_ARENA struct arena arena = {0};
        const struct url *base = NULL;
        const char *fault = NULL;
        if (url_parse_base(cases[i].text, &arena, &base, &fault) != -EINVAL || !strstr(fault, cases[i].fault))
            fail_msg("%s was not refused for '%s'", cases[i].text, cases[i].fault);
    }
}

TEST(a_target_goes_after_the_base_path)
{
    static const struct {
        const char *base, *expected;
    } cases[] = {
        {BASE, BASE "/x?a=../1"},
        {BASE "/", BASE "/x?a=../1"},
        {"HTTP://api.example", "http://api.example/x?a=../1"},
        {"http://[::1]:8080/@me", "http://[::1]:8080/@me/x?a=../1"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_ARENA struct arena arena = {0};
        const struct url *url = NULL;
        assert_int_equal(url_extend(parse_base(cases[i].base, &arena), "/x?a=../1", &arena, &url), 0);
        assert_string_equal(url_text(url), cases[i].expected);
    }
}

TEST(a_target_that_would_be_read_differently_is_refused)
{
    static const char *const targets[] = {"",        "x",       "@other.example/", "/..",
                                          "/a/./b",  "/a/..?x", "/%2E./",          "/..;a/b",
                                          "/..%3Ba", "/a#b",    "/a\\b",           "/a\r\nb"};
    AUTO_ARENA struct arena arena = {0};
    const struct url *base = parse_base(BASE, &arena), *url = NULL;
    for (size_t i = 0; i < ARRAY_LEN(targets); i++)
        if (url_extend(base, targets[i], &arena, &url) != -EPERM)
            fail_msg("%s was accepted", targets[i]);
    assert_int_equal(url_extend(base, "/.../..a/a../group%2Fname", &arena, &url), 0);
}

TEST(redirects_within_the_base_are_followed)
{
    static const struct {
        const char *reference, *expected;
    } cases[] = {
        {BASE, BASE},
        {BASE "/x", BASE "/x"},
        {"https://API.example:443/v1/x", "https://API.example:443/v1/x"},
        {"//api.example/v1/x", BASE "/x"},
        {"/v1/x#part", BASE "/x"},
        {"8", BASE "/orders/8"},
        {"../x", BASE "/x"},
        {"?page=2", BASE "/orders/7?page=2"},
        {"/v1/a%20b.json?next=%2f..%2e", BASE "/a%20b.json?next=%2f..%2e"},
        {"/v1/x;session=1", BASE "/x;session=1"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_ARENA struct arena arena = {0};
        const char *text = follow(cases[i].reference, &arena);
        if (!text || strcasecmp(text, cases[i].expected) != 0)
            fail_msg("%s led to %s", cases[i].reference, text ? text : "a refusal");
    }
}

TEST(near_misses_are_refused)
{
    static const char *const references[] = {
        /* the scheme and the port */
        "http://api.example/v1/x", "http://api.example:443/v1/x", "https://api.example:8443/v1/x",
        "ftp://api.example/v1/x", "file:///v1/x", "gopher://api.example:443/v1/x",
        /* the host */
        "https://api.example.other.example/v1/x", "https://myapi.example/v1/x", "https://api.example./v1/x",
        "https://[api.example]/v1/x", "//other.example/v1/x", "https://api.example@other.example/v1/x",
        "https://user@api.example/v1/x", "https://other.example\\@api.example/v1/x",
        "https://other.example#@api.example/v1/x", "https://other.example?.api.example/v1/x",
        /* the path */
        "/", "/v", "/v10/x", "/v1-admin/x", "/v1;/x", "/V1/x", "/admin?/v1/", "../../admin", "/v1/../admin",
        "/v1/%2e%2e/admin", "/v1/.%2E/admin", "/v1/..%2fadmin", "/v1/..%5Cadmin", "/v1/..\\admin",
        "/v1/%252e%252e/admin", "/v1/..;/admin", "/v1/..;a=b/admin", "/v1/..%3b/admin", "/v1%2fx", "/v1/x%00",
        /* no URL */
        "", "/v1/a b", "/v1/a\tb", "/v1/x\r\nHost: other.example"};
    for (size_t i = 0; i < ARRAY_LEN(references); i++) {
        AUTO_ARENA struct arena arena = {0};
        const char *text = follow(references[i], &arena);
        if (text)
            fail_msg("%s led to %s", references[i], text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_base_must_be_a_plain_http_url),
        cmocka_unit_test(a_target_goes_after_the_base_path),
        cmocka_unit_test(a_target_that_would_be_read_differently_is_refused),
        cmocka_unit_test(redirects_within_the_base_are_followed),
        cmocka_unit_test(near_misses_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
