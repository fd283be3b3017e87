/* Reads the declarations of parameters. */
#include "gateway/base/names.h"
#include "gateway/policy/endpoint_path.h"
#include "gateway/policy/schema_read.h"
#include "gateway/policy/sections.h"

#include <string.h>

static const char *const query_keys[] = {SCHEMA_KEYS, "default", "required", NULL};
static const char *const endpoint_keys[] = {SCHEMA_KEYS, "default", "required", "in", NULL};

static void read_param(struct reader *reader, struct node node, struct param *param)
{
    static const enum shapes shapes[] = {[PARAM_IN_QUERY] = SHAPES_OF_QUERIES,
                                         [PARAM_IN_PATH] = SHAPES_OF_PATHS,
                                         [PARAM_IN_BODY] = SHAPES_OF_BODIES};
    param->name = node.name;
    param->schema = schema_read(reader, node, shapes[param->place]);

    struct node fallback = reader_member(reader, node, "default");
    if (schema_expect_fit(reader, fallback, param->schema) &&
        schema_normalise(param->schema, fallback.value, reader->arena, &param->default_value) < 0)
        reader_allocated(reader, NULL);

    struct node required = reader_member(reader, node, "required");
    param->required = reader_flag(reader, required, !node_is_present(fallback));
    if (param->required && node_is_present(fallback))
        reader_fault(reader, required, "a required parameter would never use its default");
    if (param->place == PARAM_IN_PATH && !param->required && !node_is_present(fallback))
        reader_fault(reader, required, "a parameter in the path must be required or have a default");
}

struct params params_read_query(struct reader *reader, struct node node)
{
    size_t count = 0;
    struct param *items = reader_array_for(reader, node, sizeof *items, &count);
    for (struct walk walk = reader_walk(node); items && reader_next(reader, &walk);) {
        if (!names_is_identifier(walk.item.name))
            reader_fault(reader, walk.item,
                         "a query's parameter is named like `since` for `:since` in its SQL");
        if (reader_object(reader, walk.item, query_keys))
            read_param(reader, walk.item, &items[walk.index]);
    }
    return (struct params){items, count};
}

static enum param_place read_place(struct reader *reader, struct node node,
                                   const struct http_endpoint *endpoint)
{
    const char *method = endpoint->method, *path = endpoint->path;
    static const char *const names[] = {
        [PARAM_IN_QUERY] = "query", [PARAM_IN_PATH] = "path", [PARAM_IN_BODY] = "body", NULL};
    bool in_path = endpoint_path_has_placeholder(path, node.name);
    struct node in = reader_member(reader, node, "in");
    bool in_template = http_body_has_placeholder(endpoint->body, node.name);
    enum param_place place = in_path ? PARAM_IN_PATH : in_template ? PARAM_IN_BODY : PARAM_IN_QUERY;
    if (node_is_present(in))
        place = (enum param_place)reader_choice(reader, in, names);

    if (in_path != (place == PARAM_IN_PATH))
        reader_fault(reader, in, "is \"%s\", but the path has %s{%s}", names[place], in_path ? "" : "no ",
                     node.name);
    if (place == PARAM_IN_BODY && http_method_only_reads(method))
        reader_fault(reader, in, "a %s request has no body; give the endpoint a method such as POST", method);
    if (endpoint->body.text && !in_path && in_template != (place == PARAM_IN_BODY))
        reader_fault(reader, in, "is \"%s\", but \"body\" has %s placeholder for it", names[place],
                     in_template ? "a" : "no");
    if (place == PARAM_IN_QUERY && endpoint_path_fixes(path, node.name))
        reader_fault(reader, node, "the path's query already fixes \"%s\"", node.name);
    return place;
}

struct params params_read_endpoint(struct reader *reader, struct node node,
                                   const struct http_endpoint *endpoint)
{
    size_t count = 0;
    struct param *items = reader_array_for(reader, node, sizeof *items, &count);
    for (struct walk walk = reader_walk(node); items && reader_next(reader, &walk);) {
        if (!walk.item.name[0] || strlen(walk.item.name) > NAME_MAX_LEN)
            reader_fault(reader, walk.item, "a parameter's name has 1 to %d bytes", NAME_MAX_LEN);
        if (!reader_object(reader, walk.item, endpoint_keys))
            break;
        items[walk.index].place = read_place(reader, walk.item, endpoint);
        read_param(reader, walk.item, &items[walk.index]);
    }
    return (struct params){items, count};
}
