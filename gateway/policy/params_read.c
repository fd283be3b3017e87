/* Reads the declarations of parameters. A keyword that could never apply is a fault, since the operator
 * counts on it. */
#include "gateway/base/names.h"
#include "gateway/policy/decimal.h"
#include "gateway/policy/endpoint_path.h"
#include "gateway/policy/formats.h"
#include "gateway/policy/schema.h"
#include "gateway/policy/sections.h"

#include <string.h>

#define SCHEMA_KEYS \
    "type", "description", "enum", "minimum", "maximum", "maxLength", "pattern", "format", "items"

static const char *const item_keys[] = {SCHEMA_KEYS, NULL};
static const char *const query_keys[] = {SCHEMA_KEYS, "default", "required", NULL};
static const char *const endpoint_keys[] = {SCHEMA_KEYS, "default", "required", "in", NULL};

/* What a place can carry. */
enum shapes {
    SCALARS,
    SCALARS_AND_LISTS, /* of scalars */
    ALL_SHAPES
};

static const struct param_schema *read_schema(struct reader *reader, struct node node, enum shapes shapes);

static enum schema_type read_type(struct reader *reader, struct node node, enum shapes shapes)
{
    static const char *const names[] = {
        [SCHEMA_STRING] = "string",   [SCHEMA_INTEGER] = "integer", [SCHEMA_NUMBER] = "number",
        [SCHEMA_BOOLEAN] = "boolean", [SCHEMA_ARRAY] = "array",     [SCHEMA_OBJECT] = "object",
        [SCHEMA_SCALAR] = NULL};
    if (!json_member(node.value, "type").text && json_member(node.value, "enum").text)
        return SCHEMA_SCALAR;
    struct node type_node = reader_required(reader, node, "type");
    enum schema_type type = (enum schema_type)reader_choice(reader, type_node, names);
    if (type == SCHEMA_OBJECT && shapes != ALL_SHAPES)
        reader_fault(reader, type_node, "an object can only go in an endpoint's body (\"in\": \"body\")");
    if (type == SCHEMA_ARRAY && shapes == SCALARS)
        reader_fault(reader, type_node, "a list can't go in a path, or in another list outside a body");
    return type;
}

static struct node keyword(struct reader *reader, struct node node, const char *name, bool applies,
                           const char *types)
{
    struct node member = reader_member(reader, node, name);
    if (node_is_present(member) && !applies)
        reader_fault(reader, member, "applies only where \"type\" is %s", types);
    return member;
}

static void read_bounds(struct reader *reader, struct node node, struct param_schema *schema)
{
    bool applies = schema->type == SCHEMA_INTEGER || schema->type == SCHEMA_NUMBER;
    struct node minimum = keyword(reader, node, "minimum", applies, "integer or number");
    struct node maximum = keyword(reader, node, "maximum", applies, "integer or number");
    if (reader_expect(reader, minimum, JSON_NUMBER))
        schema->minimum = minimum.value;
    if (reader_expect(reader, maximum, JSON_NUMBER))
        schema->maximum = maximum.value;
    if (schema->minimum.text && schema->maximum.text && decimal_compare(minimum.value, maximum.value) > 0)
        reader_fault(reader, maximum, "is below the minimum, so no value fits");
}

static const struct pattern *read_pattern(struct reader *reader, struct node node)
{
    const char *text = reader_text(reader, node);
    const struct pattern *pattern = NULL;
    struct pattern_fault fault;
    int r = text ? pattern_compile(text, reader->arena, &pattern, &fault) : 0;
    if (r == -EINVAL)
        reader_fault(reader, node, "is not a regular expression: %s, at byte %zu", fault.message,
                     fault.offset);
    else if (r < 0)
        reader_allocated(reader, NULL);
    return pattern;
}

static void read_string_rules(struct reader *reader, struct node node, struct param_schema *schema)
{
    bool applies = schema->type == SCHEMA_STRING;
    struct node max_length = keyword(reader, node, "maxLength", applies, "string");
    schema->max_length = reader_count(reader, max_length, 0, INT32_MAX, UINT64_MAX);
    schema->pattern = read_pattern(reader, keyword(reader, node, "pattern", applies, "string"));
    struct node format = keyword(reader, node, "format", applies, "string");
    schema->has_format = node_is_present(format);
    schema->format = reader_choice(reader, format, format_names);
}

static void read_items(struct reader *reader, struct node node, enum shapes shapes,
                       struct param_schema *schema)
{
    static const struct param_schema any_scalar = {.type = SCHEMA_SCALAR, .max_length = UINT64_MAX};
    struct node items = keyword(reader, node, "items", schema->type == SCHEMA_ARRAY, "array");
    if (reader_object(reader, items, item_keys))
        schema->items = read_schema(reader, items, shapes == ALL_SHAPES ? ALL_SHAPES : SCALARS);
    else if (schema->type == SCHEMA_ARRAY && shapes != ALL_SHAPES)
        schema->items = &any_scalar;
}

/* Whether a value in the policy fits the schema that it belongs to. */
static bool expect_fit(struct reader *reader, struct node node, const struct param_schema *schema)
{
    if (reader_status(reader) < 0 || !node_is_present(node))
        return false;
    struct schema_misfit misfit;
    int r = schema_check(schema, node.value, &misfit);
    if (r == -EINVAL)
        reader_fault(reader, node, "%s", misfit.reason);
    else if (r < 0)
        reader_allocated(reader, NULL);
    return r == 0;
}

static void read_choices(struct reader *reader, struct node node, struct param_schema *schema)
{
    bool applies = schema->type != SCHEMA_ARRAY && schema->type != SCHEMA_OBJECT;
    struct node choices = keyword(reader, node, "enum", applies, "string, integer, number or boolean");
    if (!reader_expect(reader, choices, JSON_ARRAY))
        return;
    if (json_count(choices.value) == 0)
        reader_fault(reader, choices, "is empty, so no value fits");
    for (struct walk walk = reader_walk(choices); reader_next(reader, &walk);)
        expect_fit(reader, walk.item, schema);
    schema->choices = choices.value;
}

static const struct param_schema *read_schema(struct reader *reader, struct node node, enum shapes shapes)
{
    struct param_schema *schema = reader_allocated(reader, arena_array(reader->arena, 1, sizeof *schema));
    if (!schema)
        return NULL;
    schema->written = node.value;
    schema->type = read_type(reader, node, shapes);
    reader_text(reader, reader_member(reader, node, "description"));
    read_bounds(reader, node, schema);
    read_string_rules(reader, node, schema);
    read_items(reader, node, shapes, schema);
    read_choices(reader, node, schema); /* last, since each choice must keep the other rules */
    return schema;
}

static void read_param(struct reader *reader, struct node node, struct param *param)
{
    static const enum shapes shapes[] = {
        [PARAM_IN_QUERY] = SCALARS_AND_LISTS, [PARAM_IN_PATH] = SCALARS, [PARAM_IN_BODY] = ALL_SHAPES};
    param->name = node.name;
    param->schema = read_schema(reader, node, shapes[param->place]);

    struct node fallback = reader_member(reader, node, "default");
    if (expect_fit(reader, fallback, param->schema) &&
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

static enum param_place read_place(struct reader *reader, struct node node, const char *method,
                                   const char *path)
{
    static const char *const names[] = {
        [PARAM_IN_QUERY] = "query", [PARAM_IN_PATH] = "path", [PARAM_IN_BODY] = "body", NULL};
    bool in_path = endpoint_path_has_placeholder(path, node.name);
    struct node in = reader_member(reader, node, "in");
    enum param_place place = in_path ? PARAM_IN_PATH : PARAM_IN_QUERY;
    if (node_is_present(in))
        place = (enum param_place)reader_choice(reader, in, names);

    if (in_path != (place == PARAM_IN_PATH))
        reader_fault(reader, in, "is \"%s\", but the path has %s{%s}", names[place], in_path ? "" : "no ",
                     node.name);
    if (place == PARAM_IN_BODY && (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0))
        reader_fault(reader, in, "a %s request has no body; give the endpoint a method such as POST", method);
    if (place == PARAM_IN_QUERY && endpoint_path_fixes(path, node.name))
        reader_fault(reader, node, "the path's query already fixes \"%s\"", node.name);
    return place;
}

struct params params_read_endpoint(struct reader *reader, struct node node, const char *method,
                                   const char *path)
{
    size_t count = 0;
    struct param *items = reader_array_for(reader, node, sizeof *items, &count);
    for (struct walk walk = reader_walk(node); items && reader_next(reader, &walk);) {
        if (!walk.item.name[0] || strlen(walk.item.name) > NAME_MAX_LEN)
            reader_fault(reader, walk.item, "a parameter's name has 1 to %d bytes", NAME_MAX_LEN);
        if (!reader_object(reader, walk.item, endpoint_keys))
            break;
        items[walk.index].place = read_place(reader, walk.item, method, path);
        read_param(reader, walk.item, &items[walk.index]);
    }
    return (struct params){items, count};
}
