#include "gateway/sources/http/page.h"

#include "gateway/sources/http/content_type.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define BOM "\xEF\xBB\xBF"

void page_write_fault(const struct page *page, struct problem *problem, const char *format, ...)
{
    char subject[32] = "The reply", fault[sizeof problem->detail];
    if (page->number > 0)
        snprintf(subject, sizeof subject, "Page %" PRIu64, page->number);
    va_list args;
    va_start(args, format);
    vsnprintf(fault, sizeof fault, format, args);
    va_end(args);
    problem_write_detail(problem, PROBLEM_SOURCE_FAILED, "%s of the endpoint '%s' of the source '%s' %s.",
                         subject, page->endpoint->name, page->source->name, fault);
}

/* Decodes the step after the '/' at `pointer`, and gives the rest. */
static const char *read_step(const char *pointer, char *step)
{
    for (pointer++; *pointer && *pointer != '/'; pointer++) {
        if (*pointer == '~')
            *step++ = *++pointer == '0' ? '~' : '/';
        else
            *step++ = *pointer;
    }
    *step = '\0';
    return pointer;
}

static struct json item_at(struct json list, const char *step)
{
    bool wants_last = strcmp(step, "-") == 0;
    if (!wants_last && (!*step || step[strspn(step, "0123456789")]))
        return (struct json){0};
    uint64_t wanted = wants_last ? UINT64_MAX : strtoull(step, NULL, 10), index = 0;
    struct json last = {0};
    for (struct json_cursor item = json_cursor(list); json_next(&item); last = item.value)
        if (index++ == wanted)
            return item.value;
    return wants_last ? last : (struct json){0};
}

static size_t find_members(struct json object, const char *name, struct json *last)
{
    size_t count = 0;
    *last = (struct json){0};
    for (struct json_cursor member = json_cursor(object); json_next(&member);) {
        if (json_string_is(member.key, name)) {
            *last = member.value;
            count++;
        }
    }
    return count;
}

int page_find(const struct page *page, const char *pointer, struct json *out, struct problem *problem)
{
    AUTO_FREE char *step = malloc(strlen(pointer) + 1);
    if (!step)
        return problem_no_memory(problem);
    struct json value = page->document;
    for (const char *rest = pointer; *rest && value.text;) {
        rest = read_step(rest, step);
        enum json_type type = json_type(value);
        if (type == JSON_OBJECT) {
            if (find_members(value, step, &value) > 1)
                return page_fault(page, problem, "repeats a key on the way to \"%s\"", pointer);
        } else if (type == JSON_ARRAY) {
            value = item_at(value, step);
            if (!value.text && strcmp(step, "-") == 0) {
                value = (struct json){"null", strlen("null")};
                break;
            }
        } else if (type == JSON_NULL) {
            value = (struct json){0};
        } else {
            return page_fault(page, problem, "has %s on the way to \"%s\"", json_type_name(type), pointer);
        }
    }
    *out = value;
    return 0;
}

/* Null, false, 0, and an empty text, list or object all say that nothing went wrong. */
static bool reports_errors(struct json value)
{
    int64_t number = 0;
    switch (json_type(value)) {
    case JSON_ARRAY:
    case JSON_OBJECT:
        return json_count(value) > 0;
    case JSON_STRING:
        return !json_string_is(value, "");
    case JSON_NUMBER:
        return json_integer(value, &number) < 0 || number != 0;
    default:
        return json_is_true(value);
    }
}

/* Text in another charset can pass for UTF-8, and would then be read as other characters. */
static bool is_in_other_charset(const struct buf *body, const char *content_type)
{
    char charset[64];
    if (content_type_charset(content_type, charset, sizeof charset) == 0 && !charset[0])
        return false;
    for (size_t i = 0; i < body->len; i++)
        if ((unsigned char)body->data[i] >= 0x80)
            return true;
    return false;
}

int page_parse(struct page *page, const struct buf *body, const char *content_type, struct problem *problem)
{
    const char *text = buf_text(body), *pointer = page->endpoint->errors;
    size_t skipped = strncmp(text, BOM, strlen(BOM)) == 0 ? strlen(BOM) : 0;
    if (is_in_other_charset(body, content_type))
        return page_fault(page, problem, "declares a charset other than UTF-8");
    struct json_fault fault;
    if (json_parse(text + skipped, body->len - skipped, JSON_ANY_KEYS, &page->document, &fault) < 0)
        return page_fault(page, problem, "is not JSON in UTF-8");

    struct json errors = {0};
    if (pointer && page_find(page, pointer, &errors, problem) < 0)
        return PROBLEM;
    if (!reports_errors(errors))
        return 0;
    page_write_fault(page, problem, "reports errors at \"%s\", so its data may be incomplete", pointer);
    return problem_hint(problem, "Check the parameters, or try again later.");
}
