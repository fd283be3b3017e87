/* One GET operation as an endpoint. */
#include "gateway/base/names.h"
#include "gateway/base/percent.h"
#include "gateway/openapi/draft.h"
#include "gateway/policy/endpoint_path.h"
#include "gateway/policy/policy.h"
#include "gateway/policy/text.h"

#include <ctype.h>
#include <search.h>
#include <string.h>

enum {
    NUMBER_ROOM = 8 /* for the "-2" that makes a name distinct */
};

struct endpoint {
    struct draft *draft;
    const char *path;
    struct buf params; /* the members of "params" */
    struct buf seen;   /* a struct seen for each parameter */
    const char *paging_hint;
};

struct seen {
    const char *place, *name;
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

static const char *name_endpoint(struct draft *draft, const struct operation *operation)
{
    const char *id = document_text(draft->document, operation->item, "operationId");
    char stem[NAME_MAX_LEN - NUMBER_ROOM + 1] = "";
    size_t len = 0;
    bool follows_gap = false;
    for (const char *at = id[0] ? id : operation->path; *at && len + 2 < sizeof stem; at++) {
        bool fits = isalnum((unsigned char)*at) || strchr(POLICY_NAME_PUNCTUATION, *at);
        if (fits && follows_gap && len > 0)
            stem[len++] = '_';
        if (fits)
            stem[len++] = *at;
        follows_gap = !fits;
    }
    const char *base = len > 0 ? stem : "get", *name = document_printf(draft->document, "%s", base);
    for (unsigned number = 2; name[0] && tfind(name, &draft->endpoint_names, compare_names); number++)
        name = document_printf(draft->document, "%s-%u", base, number);
    if (!tsearch(name, &draft->endpoint_names, compare_names))
        document_fail(draft->document, "there isn't enough memory to read it");
    return name;
}

static bool has_seen(struct endpoint *endpoint, const char *place, const char *name)
{
    const struct seen *seen = (const void *)endpoint->seen.data;
    size_t count = endpoint->seen.len / sizeof *seen;
    for (size_t i = 0; i < count && document_spend(endpoint->draft->document, 1); i++)
        if (strncmp(seen[i].place, place, NAME_MAX_LEN) == 0 &&
            strncmp(seen[i].name, name, NAME_MAX_LEN + 1) == 0)
            return true;
    buf_append(&endpoint->seen, &(struct seen){place, name}, sizeof *seen);
    return false;
}

static void append_param(struct endpoint *endpoint, const char *member)
{
    buf_printf(&endpoint->params, "%s\n            %s", endpoint->params.len > 0 ? "," : "", member);
}

static const char *paging_hint(struct document *document, const char *name)
{
    static const char *const offsets[] = {"offset", "skip", "$skip", "startAt", "startIndex", NULL};
    static const char *const pages[] = {"page", "page_number", "pageNumber", "page[number]", NULL};
    static const char *const cursors[] = {"cursor",    "after",      "starting_after", "page_token",
                                          "pageToken", "next_token", "nextToken",      "NextToken",
                                          "marker",    NULL};
    if (text_index(cursors, name) >= 0)
        return document_printf(document, "\"style\": \"cursor\", \"param\": \"%s\", \"at\": POINTER", name);
    const char *style = text_index(offsets, name) >= 0 ? "offset"
                        : text_index(pages, name) >= 0 ? "page"
                                                       : NULL;
    return style ? document_printf(document, "\"style\": \"%s\", \"param\": \"%s\"", style, name) : NULL;
}

static const char *place_fault(struct endpoint *endpoint, const char *place, const char *name)
{
    bool has_placeholder = endpoint_path_has_placeholder(endpoint->path, name);
    document_spend(endpoint->draft->document, strlen(endpoint->path) / 16);
    if (strcmp(place, "path") == 0)
        return has_placeholder ? NULL : "the path has no place for it";
    if (strcmp(place, "query") != 0)
        return "a GET endpoint's parameters go in its path or its query";
    return has_placeholder ? "the path has a parameter of the same name" : NULL;
}

/* Gives the reason why the operation can't do without it, or NULL. */
static const char *add_parameter(struct endpoint *endpoint, const struct item *written)
{
    struct draft *draft = endpoint->draft;
    struct document *document = draft->document;
    const struct item *parameter = document_resolve(document, written);
    if (!parameter)
        return document_printf(document, "the $ref %s of a parameter leaves this document, or loops",
                               document_text(document, written, "$ref"));
    const char *name = document_text(document, parameter, "name");
    const char *place = document_text(document, parameter, "in");
    if (has_seen(endpoint, place, name) || security_fills(draft, place, name))
        return NULL;
    bool in_path = strcmp(place, "path") == 0, is_header = strcmp(place, "header") == 0;
    bool is_required = in_path ? endpoint_path_has_placeholder(endpoint->path, name)
                               : document_flag(document, parameter, "required", false);
    if (is_header && is_required) {
        draft_review(draft, "it needs the header \"%s\": add that to the source's \"headers\"", name);
        return NULL;
    }
    if (strcmp(place, "query") == 0 && endpoint_path_fixes(endpoint->path, name))
        return NULL;

    const char *fault = place_fault(endpoint, place, name);
    const char *member = fault ? NULL : parameter_convert(draft, parameter, &fault);
    if (member) {
        append_param(endpoint, member);
        if (!endpoint->paging_hint && !in_path)
            endpoint->paging_hint = paging_hint(document, name);
        return NULL;
    }
    if (is_required)
        return document_printf(document, "it needs the %.20s parameter \"%.80s\", but %s", place, name,
                               fault);
    draft_review(draft, "the %.20s parameter \"%.80s\" is dropped: %s", place, name, fault);
    return NULL;
}

static void add_undeclared(struct endpoint *endpoint)
{
    struct draft *draft = endpoint->draft;
    size_t len = 0;
    for (const char *at = endpoint->path; (at = endpoint_path_next_placeholder(at, &len));) {
        const char *name = document_printf(draft->document, "%.*s", (int)len, at);
        if (draft->document->failure[0] || has_seen(endpoint, "path", name))
            continue;
        draft_review(draft, "parameter \"%s\": the document doesn't declare it, so it is any string", name);
        append_param(endpoint, document_printf(draft->document, "%s: {\"type\": \"string\"}",
                                               draft_quote(draft, name)));
    }
}

/* Gives the reason why there can be no such endpoint, or NULL. */
static const char *gather(struct endpoint *endpoint, const struct operation *operation)
{
    struct draft *draft = endpoint->draft;
    struct document *document = draft->document;
    if (!item_is(operation->item, JSON_OBJECT))
        return "it is no object";
    if (!server_serves(draft, operation))
        return "it has a server of its own, and so needs a source of its own";
    const char *fault = endpoint_path_fault(endpoint->path);
    if (fault || strchr(operation->path, DOCUMENT_NUL))
        return document_printf(document, "a path %s", fault ? fault : "can't hold a NUL");
    const char *key = security_query_key(draft);
    if (key && endpoint_path_fixes(endpoint->path, key))
        return "its path fixes the parameter that carries the source's key";
    const struct item *body = document_get(document, operation->item, "requestBody");
    if (document_flag(document, document_resolve(document, body), "required", false))
        return "it needs a body, and a GET endpoint has none";
    if (body)
        draft_review(draft, "its optional body is dropped");

    /* The operation's own come first, since they override the path's. */
    const struct item *lists[] = {document_get(document, operation->item, "parameters"),
                                  document_get(document, operation->path_item, "parameters")};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        FOR_EACH_MEMBER (document, parameter, lists[i]) {
            fault = add_parameter(endpoint, parameter->value);
            if (fault)
                return fault;
        }
    }
    add_undeclared(endpoint);
    if (endpoint->params.error || endpoint->seen.error)
        document_fail(document, "there isn't enough memory to read it");
    return draft_endpoint_fault(draft, endpoint->path, buf_text(&endpoint->params));
}

static void write_endpoint(struct endpoint *endpoint, const struct operation *operation)
{
    struct draft *draft = endpoint->draft;
    struct document *document = draft->document;
    security_review(draft, operation);
    if (document_flag(document, operation->item, "deprecated", false))
        draft_review(draft, "it is deprecated");
    if (endpoint->paging_hint)
        draft_review(draft,
                     "it looks paged, and as written gives one page. For all, replace the parameter with "
                     "\"paging\": {%s}",
                     endpoint->paging_hint);
    const char *records = records_find(draft, operation);
    const char *summary = document_text(document, operation->item, "summary");
    summary = summary[0] ? summary : document_text(document, operation->item, "description");

    struct buf *text = &draft->text;
    buf_printf(text, "        \"%s\": {\n          \"path\": %s", name_endpoint(draft, operation),
               draft_quote(draft, endpoint->path));
    if (summary[0])
        buf_printf(text, ",\n          \"description\": %s", draft_prose(draft, summary));
    if (records)
        buf_printf(text, ",\n          \"records\": %s", draft_quote(draft, records));
    if (endpoint->params.len > 0)
        buf_printf(text, ",\n          \"params\": {%s\n          }", endpoint->params.data);
    buf_append_text(text, "\n        }");
    draft->source.endpoint_count++;
}

const char *operation_write(struct draft *draft, const struct operation *operation)
{
    AUTO_BUF struct buf path = buf_with_limit(SIZE_MAX);
    percent_encode(&path, operation->path, strlen(operation->path), "!#$%&'()*+,/:;=?@[\\]{}");
    struct endpoint endpoint = {.draft = draft,
                                .path = path.error ? "" : buf_text(&path),
                                .params = buf_with_limit(SIZE_MAX),
                                .seen = buf_with_limit(SIZE_MAX)};
    size_t len_before = draft->text.len, reviews_before = draft->source.review_count;
    buf_append_text(&draft->text, draft->source.endpoint_count > 0 ? ",\n" : "\n");
    const char *fault = gather(&endpoint, operation);
    if (fault) {
        buf_truncate(&draft->text, len_before);
        draft->source.review_count = reviews_before;
    } else {
        write_endpoint(&endpoint, operation);
    }
    buf_free(&endpoint.params);
    buf_free(&endpoint.seen);
    return fault;
}
