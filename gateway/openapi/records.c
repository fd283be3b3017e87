/* Finds the list of rows in a reply. A wrong guess would hide the rest of the reply, so only an envelope
 * counts: a pet that has a list of tags is no list of tags. */
#include "gateway/openapi/draft.h"
#include "gateway/policy/text.h"

#include <string.h>

static const char *const row_names[] = {"data", "items", "results", "records", "rows", "value", NULL};
static const char *const side_lists[] = {"errors", "warnings", "links", "_links", NULL};

static bool describes_a_page(const char *name)
{
    static const char *const words[] = {"count",  "total", "next",   "prev", "page", "pagi",
                                        "cursor", "limit", "offset", "meta", "more", "link"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

static const struct item *reply_schema(struct draft *draft, const struct operation *operation)
{
    struct document *document = draft->document;
    const struct item *replies = document_get(document, operation->item, "responses");
    const struct item *reply = document_get(document, replies, "200");
    reply = document_resolve(document, reply ? reply : document_get(document, replies, "2XX"));
    if (draft->is_swagger)
        return document_get(document, reply, "schema");
    const struct item *content = document_get(document, reply, "content");
    FOR_EACH_MEMBER (document, media, content)
        if (strncmp(media->key, "application/json", strlen("application/json")) == 0 ||
            strstr(media->key, "+json") || strcmp(media->key, "*/*") == 0)
            return document_get(document, media->value, "schema");
    return NULL;
}

static bool is_list_of_rows(struct document *document, const struct item *schema)
{
    struct layers list = layers_of(document, schema);
    if (strcmp(layers_type(document, &list), "array") != 0)
        return false;
    struct layers items = layers_of(document, layers_get(document, &list, "items"));
    const char *type = layers_type(document, &items);
    return !type[0] || strcmp(type, "object") == 0;
}

static const char *pointer_to(struct document *document, const char *name)
{
    AUTO_BUF struct buf step = buf_with_limit(SIZE_MAX);
    for (; *name; name++)
        buf_append_text(&step, *name == '~' ? "~0" : *name == '/' ? "~1" : (char[]){*name, '\0'});
    return document_printf(document, "/%s", buf_text(&step));
}

const char *records_find(struct draft *draft, const struct operation *operation)
{
    struct document *document = draft->document;
    struct layers reply = layers_of(document, reply_schema(draft, operation));
    const char *list = NULL;
    bool has_other_lists = false, has_own_data = false, has_id = false;
    for (size_t i = 0; i < reply.count; i++) {
        const struct item *properties = document_get(document, reply.items[i], "properties");
        FOR_EACH_MEMBER (document, property, properties) {
            if (text_index(side_lists, property->key) >= 0 || (list && strcmp(list, property->key) == 0))
                continue;
            if (is_list_of_rows(document, property->value)) {
                has_other_lists |= list != NULL;
                list = list ? list : property->key;
            } else {
                has_own_data |= !describes_a_page(property->key);
                has_id |= strcasecmp(property->key, "id") == 0;
            }
        }
    }
    if (!list || has_id || strchr(list, DOCUMENT_NUL))
        return NULL;
    if (!reply.gap && !has_other_lists && (!has_own_data || text_index(row_names, list) >= 0))
        return pointer_to(document, list);
    draft_review(draft, "if the rows are one list in the reply, name it, as in \"records\": \"%s\"",
                 pointer_to(document, list));
    return NULL;
}
