#include "gateway/sources/http/body.h"

struct filling {
    const struct http_endpoint *endpoint;
    const struct json *values;
    struct json position;
};

/* The loader has made sure that a name which is no parameter's is the paging's. */
static struct json value_named(const struct filling *filling, struct json name)
{
    const struct params *params = &filling->endpoint->params;
    for (size_t i = 0; i < params->count; i++)
        if (json_string_is(name, params->items[i].name))
            return filling->values[i];
    return filling->position;
}

/* A filled-in value is copied and never walked, so a caller's own {"$param": ...} stays data. */
static void fill_container(const struct filling *filling, struct json container, struct buf *out)
{
    const char *separator = "";
    size_t gaps = 0; /* in a list, where the items after one must keep their places */
    buf_append_byte(out, container.text[0]);
    for (struct json_cursor item = json_cursor(container); json_next(&item);) {
        struct json name = http_body_placeholder(item.value);
        struct json value = name.text ? value_named(filling, name) : item.value;
        if (!value.text) {
            gaps += !item.in_object;
            continue;
        }
        buf_append_text(out, separator);
        for (; gaps > 0; gaps--)
            buf_append_text(out, "null,");
        separator = ",";
        if (item.in_object) {
            buf_append(out, item.key.text, item.key.len);
            buf_append_byte(out, ':');
        }
        if (!name.text && (json_type(value) == JSON_OBJECT || json_type(value) == JSON_ARRAY))
            fill_container(filling, value, out);
        else
            buf_append(out, value.text, value.len);
    }
    buf_append_byte(out, container.text[container.len - 1]);
}

static int write_members(const struct filling *filling, struct buf *out)
{
    const struct params *params = &filling->endpoint->params;
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    for (size_t i = 0; i < params->count; i++)
        if (params->items[i].place == PARAM_IN_BODY && filling->values[i].text)
            json_put_value(&writer, params->items[i].name, filling->values[i]);
    if (filling->position.text)
        json_put_value(&writer, filling->endpoint->paging.param, filling->position);
    json_end(&writer);
    return json_finish(&writer, out);
}

static bool takes_body(const struct http_endpoint *endpoint)
{
    for (size_t i = 0; i < endpoint->params.count; i++)
        if (endpoint->params.items[i].place == PARAM_IN_BODY)
            return true;
    return endpoint->body.text || endpoint->paging.is_in_body;
}

int body_make(const struct http_endpoint *endpoint, const struct json *values, struct json position,
              struct arena *arena, const char **out)
{
    *out = NULL;
    if (!takes_body(endpoint))
        return 0;
    const struct filling filling = {endpoint, values, position};
    AUTO_BUF struct buf body = buf_with_limit(BODY_MAX_MB * MEGABYTE);
    if (endpoint->body.text)
        fill_container(&filling, endpoint->body, &body);
    int r = endpoint->body.text ? body.error : write_members(&filling, &body);
    if (r < 0)
        return r;
    *out = arena_copy(arena, body.data, body.len);
    return *out ? 0 : -ENOMEM;
}
