/* A JSON reply that the gateway reads itself: a page, or a reply that may report errors. The server chose
 * every byte of it, so no message quotes it. */
#pragma once

#include "gateway/policy/policy.h"

struct page {
    const struct source *source;
    const struct http_endpoint *endpoint;
    uint64_t number; /* from 1; 0 without paging */
    struct json document;
};

/* Sets `document`. Fails unless the body is JSON in UTF-8 with nothing at the endpoint's `errors`. */
MUST_CHECK int page_parse(struct page *page, const struct buf *body, const char *content_type,
                          struct problem *problem);

/* The value at a JSON Pointer, or an absent one. In a list, "-" is the last item, and gives null if there is
 * none. Fails if a key on the way is repeated. */
MUST_CHECK int page_find(const struct page *page, const char *pointer, struct json *out,
                         struct problem *problem);

/* source_failed. `format` ends the sentence "Page 2 of the endpoint 'orders' of the source 'crm' ...". */
PRINTF_LIKE(3)
void page_write_fault(const struct page *page, struct problem *problem, const char *format, ...);
#define page_fault(page, problem, ...) (page_write_fault(page, problem, __VA_ARGS__), problem_result())
