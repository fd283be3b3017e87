#include "tests/fuzz/support/fuzz.h"

#include <stdio.h>

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

struct json require_json(struct bytes text, enum json_keys keys)
{
    struct json value;
    struct json_fault fault;
    REQUIRE(json_parse(text.data, text.len, keys, &value, &fault) == 0);
    return value;
}

struct json require_written(struct json_writer *writer, enum json_keys keys, struct arena *arena)
{
    AUTO_BUF struct buf text = buf_with_limit(SIZE_MAX);
    REQUIRE(json_finish(writer, &text) == 0);
    REQUIRE(!memchr(text.data, '\n', text.len));
    return require_json((struct bytes){arena_copy(arena, text.data, text.len), text.len}, keys);
}

struct bytes require_string(struct json value, struct arena *arena)
{
    REQUIRE(json_type(value) == JSON_STRING);
    struct bytes string = {0};
    string.data = json_bytes(value, arena, &string.len);
    REQUIRE(string.data);
    return string;
}

int64_t require_integer(struct json value)
{
    int64_t integer = 0;
    REQUIRE(json_integer(value, &integer) == 0);
    return integer;
}

void require_problem(const struct problem *problem, enum problem_code code)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_writer writer = {0};
    REQUIRE(problem->code == code);
    REQUIRE(problem->detail[0]);
    json_begin_object(&writer, NULL);
    problem_write_members(problem, &writer);
    json_end(&writer);
    require_written(&writer, JSON_UNIQUE_KEYS, &arena);
}

struct url_parts {
    bool is_https;
    struct bytes host;
    long port;
    const char *path; /* with the query */
};

static struct url_parts split_url(const char *url)
{
    for (const char *at = url; *at; at++)
        REQUIRE((unsigned char)*at > ' ' && !strchr("\x7F\\#", *at));
    struct url_parts parts = {.is_https = starts_with(url, "https://")};
    REQUIRE(parts.is_https || starts_with(url, "http://"));
    const char *authority = strstr(url, "//") + 2;
    parts.path = authority + strcspn(authority, "/?");
    REQUIRE(!memchr(authority, '@', (size_t)(parts.path - authority)));
    size_t host_len = authority[0] == '[' ? strcspn(authority, "]") + 1 : strcspn(authority, ":/?");
    REQUIRE(authority + host_len <= parts.path);
    parts.host = (struct bytes){authority, host_len};
    parts.port = parts.is_https ? 443 : 80;
    if (authority[host_len] == ':')
        parts.port = strtol(authority + host_len + 1, NULL, 10);
    return parts;
}

static bool is_dot_segment(const char *segment)
{
    size_t dots = 0;
    for (; segment[0] == '.' || strncasecmp(segment, "%2e", 3) == 0; dots++)
        segment += segment[0] == '.' ? 1 : 3;
    return (dots == 1 || dots == 2) && strchr("/;?", segment[0]);
}

const char *require_url_within(const char *base, const char *url)
{
    struct url_parts outer = split_url(base), inner = split_url(url);
    REQUIRE(inner.is_https == outer.is_https && inner.port == outer.port);
    REQUIRE(inner.host.len == outer.host.len);
    REQUIRE(strncasecmp(inner.host.data, outer.host.data, outer.host.len) == 0);

    size_t len = strlen(outer.path);
    while (len > 0 && outer.path[len - 1] == '/')
        len--;
    REQUIRE(strncmp(inner.path, outer.path, len) == 0);
    const char *added = inner.path + len;
    REQUIRE(strchr("/?", added[0]));
    for (const char *at = added; *at && *at != '?'; at++)
        REQUIRE(*at != '/' || !is_dot_segment(at + 1));
    return added;
}
