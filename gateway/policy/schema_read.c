/* A keyword that could never apply is a fault, since the operator counts on it. */
#include "gateway/policy/schema_read.h"

#include "gateway/policy/decimal.h"
#include "gateway/policy/formats.h"

/* Of a list such as ["number", "null"], the type that isn't null. */
static struct node type_beside_null(struct reader *reader, struct node list)
{
    struct node other = list;
    size_t nulls = 0;
    for (struct walk walk = reader_walk(list); reader_next(reader, &walk);) {
        if (json_string_is(walk.item.value, "null"))
            nulls++;
        else
            other = walk.item;
    }
    if (nulls != 1 || json_count(list.value) != 2)
        reader_fault(reader, list, "a list of types must be one type and \"null\"");
    return other;
}

static enum schema_type read_type(struct reader *reader, struct node node, enum shapes shapes,
                                  bool *allows_null)
{
    static const char *const names[] = {
        [SCHEMA_STRING] = "string",   [SCHEMA_INTEGER] = "integer", [SCHEMA_NUMBER] = "number",
        [SCHEMA_BOOLEAN] = "boolean", [SCHEMA_ARRAY] = "array",     [SCHEMA_OBJECT] = "object",
        [SCHEMA_SCALAR] = NULL};
    if (!json_member(node.value, "type").text && json_member(node.value, "enum").text)
        return SCHEMA_SCALAR;
    struct node type_node = reader_required(reader, node, "type");
    *allows_null = shapes == SHAPES_OF_RESULTS && json_type(type_node.value) == JSON_ARRAY;
    if (*allows_null)
        type_node = type_beside_null(reader, type_node);
    enum schema_type type = (enum schema_type)reader_choice(reader, type_node, names);
    if (type == SCHEMA_OBJECT && shapes < SHAPES_OF_BODIES)
        reader_fault(reader, type_node, "an object can only go in an endpoint's body (\"in\": \"body\")");
    if (type == SCHEMA_ARRAY && shapes == SHAPES_OF_PATHS)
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
    schema->items = schema_read_inner(reader, items, shapes < SHAPES_OF_BODIES ? SHAPES_OF_PATHS : shapes);
    if (!schema->items && schema->type == SCHEMA_ARRAY && shapes < SHAPES_OF_BODIES)
        schema->items = &any_scalar;

    struct node least = keyword(reader, node, "minItems", schema->type == SCHEMA_ARRAY, "array");
    struct node most = keyword(reader, node, "maxItems", schema->type == SCHEMA_ARRAY, "array");
    schema->min_items = reader_count(reader, least, 0, INT32_MAX, 0);
    schema->max_items = reader_count(reader, most, schema->min_items, INT32_MAX, UINT64_MAX);
}

static void read_required(struct reader *reader, struct node list, struct schema_property *properties,
                          size_t count)
{
    reader_expect(reader, list, JSON_ARRAY);
    for (struct walk walk = reader_walk(list); reader_next(reader, &walk);) {
        const char *name = reader_text(reader, walk.item);
        size_t i = 0;
        while (name && i < count && !json_string_is(walk.item.value, properties[i].name))
            i++;
        if (name && i < count)
            properties[i].is_required = true;
        else
            reader_fault(reader, walk.item, "isn't one of the \"properties\"");
    }
}

static void read_members(struct reader *reader, struct node node, struct param_schema *schema)
{
    bool applies = schema->type == SCHEMA_OBJECT;
    struct node listed = keyword(reader, node, "properties", applies, "object");
    struct schema_property *properties =
        reader_array_for(reader, listed, sizeof *properties, &schema->property_count);
    for (struct walk walk = reader_walk(listed); properties && reader_next(reader, &walk);)
        properties[walk.index] = (struct schema_property){
            .name = walk.item.name, .schema = schema_read_inner(reader, walk.item, SHAPES_OF_RESULTS)};
    schema->properties = properties;
    read_required(reader, keyword(reader, node, "required", applies, "object"), properties,
                  properties ? schema->property_count : 0);

    /* Unlike JSON Schema, and like the rest of a policy: beside a list, what isn't listed is denied. */
    struct node others = keyword(reader, node, "additionalProperties", applies, "object");
    if (json_type(others.value) == JSON_OBJECT)
        schema->other_members = schema_read_inner(reader, others, SHAPES_OF_RESULTS);
    else
        schema->refuses_other_members = !reader_flag(reader, others, !node_is_present(listed));
}

bool schema_expect_fit(struct reader *reader, struct node node, const struct param_schema *schema)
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
        schema_expect_fit(reader, walk.item, schema);
    schema->choices = choices.value;
}

const struct param_schema *schema_read(struct reader *reader, struct node node, enum shapes shapes)
{
    struct param_schema *schema = reader_allocated(reader, arena_array(reader->arena, 1, sizeof *schema));
    if (!schema)
        return NULL;
    schema->written = node.value;
    schema->type = read_type(reader, node, shapes, &schema->allows_null);
    reader_text(reader, reader_member(reader, node, "description"));
    read_bounds(reader, node, schema);
    read_string_rules(reader, node, schema);
    read_items(reader, node, shapes, schema);
    if (shapes == SHAPES_OF_RESULTS)
        read_members(reader, node, schema);
    read_choices(reader, node, schema); /* last, since each choice must keep the other rules */
    return schema;
}

const struct param_schema *schema_read_inner(struct reader *reader, struct node node, enum shapes shapes)
{
    static const char *const keys[] = {SCHEMA_KEYS, NULL};
    static const char *const result_keys[] = {
        SCHEMA_KEYS, "minItems", "maxItems", "properties", "required", "additionalProperties", NULL};
    return reader_object(reader, node, shapes == SHAPES_OF_RESULTS ? result_keys : keys)
               ? schema_read(reader, node, shapes)
               : NULL;
}
