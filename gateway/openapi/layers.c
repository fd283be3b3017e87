/* Flattens a schema, within a fixed number of visits however its references branch or loop. */
#include "gateway/openapi/draft.h"

#include <string.h>

static bool is_null_type(struct document *document, const struct item *schema)
{
    const struct item *type = document_get(document, schema, "type");
    return type && strcmp(type->text, "null") == 0;
}

/* Of "this or null", as generators write an optional value, the first. */
static const struct item *only_alternative(struct document *document, const struct item *alternatives)
{
    const struct item *only = NULL;
    FOR_EACH_MEMBER (document, alternative, alternatives) {
        if (is_null_type(document, alternative->value))
            continue;
        if (only)
            return NULL;
        only = alternative->value;
    }
    return only;
}

static void add_layer(struct document *document, struct layers *layers, const struct item *schema)
{
    static const char *const choices[] = {"anyOf", "oneOf"};
    if (layers->visits++ >= SCHEMA_LAYERS_MAX) {
        layers->gap = "references that loop or go too deep";
        return;
    }
    if (!item_is(schema, JSON_OBJECT)) {
        if (schema && strcmp(schema->text, "true") != 0)
            layers->gap = "a part that is no schema";
        return;
    }
    layers->items[layers->count++] = schema;
    const struct item *reference = document_get(document, schema, "$ref");
    const struct item *target = reference ? document_find(document, reference->text) : NULL;
    if (target)
        add_layer(document, layers, target);
    else if (reference)
        layers->gap = document_printf(document, "the $ref %s, which isn't in this document", reference->text);

    const struct item *parts = document_get(document, schema, "allOf");
    FOR_EACH_MEMBER (document, part, parts)
        add_layer(document, layers, part->value);
    for (size_t i = 0; i < ARRAY_LEN(choices); i++) {
        const struct item *alternatives = document_get(document, schema, choices[i]);
        const struct item *only = only_alternative(document, alternatives);
        if (only)
            add_layer(document, layers, only);
        else if (alternatives)
            layers->gap = choices[i];
    }
}

struct layers layers_of(struct document *document, const struct item *schema)
{
    struct layers layers = {0};
    add_layer(document, &layers, schema);
    return layers;
}

const struct item *layers_get(struct document *document, const struct layers *layers, const char *keyword)
{
    const struct item *value = NULL;
    for (size_t i = 0; !value && i < layers->count; i++)
        value = document_get(document, layers->items[i], keyword);
    return value;
}

const char *layers_type(struct document *document, const struct layers *layers)
{
    const struct item *type = layers_get(document, layers, "type");
    if (!type && layers_get(document, layers, "properties"))
        return "object";
    if (!type)
        return layers_get(document, layers, "items") ? "array" : "";
    const char *only = type->text;
    FOR_EACH_MEMBER (document, listed, type) {
        if (strcmp(listed->value->text, "null") == 0)
            continue;
        if (only[0])
            return "";
        only = listed->value->text;
    }
    return only;
}
