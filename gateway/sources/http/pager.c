#include "gateway/sources/http/pager.h"

#include "gateway/sources/http/link_header.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

enum {
    WAY_ON_MAX_BYTES = 64 * 1024, /* a cursor or a URL */
    KEPT_HASH_DIGITS = 23
};

void pager_free(struct pager *pager)
{
    tdestroy(pager->asked, free);
    pager->asked = NULL;
}

static const struct http_paging *paging_of(const struct pager *pager)
{
    return &pager->page.endpoint->paging;
}

static bool counts(const struct http_paging *paging)
{
    return paging->style == PAGING_OFFSET || paging->style == PAGING_PAGE;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(left, right);
}

static int note_request(struct pager *pager, const struct endpoint_call *call, struct problem *problem)
{
    AUTO_BUF struct buf request = buf_with_limit(SIZE_MAX);
    struct sha256_hex hash;
    if (buf_printf(&request, "%s %s", url_text(call->url), call->body ? call->body : "") < 0 ||
        sha256_of(request.data, request.len, &hash) < 0)
        return problem_no_memory(problem);
    hash.text[KEPT_HASH_DIGITS] = '\0';
    if (tfind(hash.text, &pager->asked, compare_texts))
        return page_fault(&pager->page, problem, "leads back to an earlier page, so the pages form a loop");
    char *kept = strdup(hash.text);
    if (kept && tsearch(kept, &pager->asked, compare_texts))
        return 0;
    free(kept);
    return problem_no_memory(problem);
}

static int call_at(const struct pager *pager, struct json position, struct arena *arena,
                   struct endpoint_call *out, struct problem *problem)
{
    int r = endpoint_call_at(pager->page.endpoint, pager->approved, position, arena, out);
    if (r == -ENOMEM)
        return problem_no_memory(problem);
    return r < 0 ? page_fault(&pager->page, problem, "has a cursor that can't be sent") : 0;
}

/* The request for the offset or the page's number that follows those so far. */
static int call_by_count(const struct pager *pager, struct arena *arena, struct endpoint_call *out,
                         struct problem *problem)
{
    const struct http_paging *paging = paging_of(pager);
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64,
             paging->start + (paging->style == PAGING_OFFSET ? pager->rows : pager->page.number));
    return call_at(pager, (struct json){digits, strlen(digits)}, arena, out, problem);
}

int pager_begin(struct pager *pager, struct arena *arena, struct endpoint_call *first,
                struct problem *problem)
{
    *first = *pager->approved;
    int r = counts(paging_of(pager)) ? call_by_count(pager, arena, first, problem) : 0;
    return r < 0 ? r : note_request(pager, first, problem);
}

/* Only its query may change, and only where no endpoint that isn't cleared differs by its query alone. */
static bool stays_cleared(const struct pager *pager, const struct url *url)
{
    const struct http_source *http = &pager->page.source->http;
    const char *path = pager->page.endpoint->path;
    size_t len = strcspn(path, "?");
    for (size_t i = 0; i < http->endpoint_count; i++) {
        const struct http_endpoint *other = &http->endpoints[i];
        if (!other->may_receive_confidential && strcspn(other->path, "?") == len &&
            strncmp(other->path, path, len) == 0)
            return false;
    }
    return url_has_same_path(url, pager->approved->url);
}

static int call_by_url(const struct pager *pager, const struct page_reply *reply, const char *reference,
                       struct arena *arena, struct endpoint_call *out, struct problem *problem)
{
    const struct page *page = &pager->page;
    *out = *reply->call;
    out->body = out->body ? pager->approved->body : NULL;
    int r = url_follow(pager->base, reply->call->url, reference, arena, &out->url);
    if (r == -ENOMEM)
        return problem_no_memory(problem);
    if (r < 0)
        return problem_set(problem, PROBLEM_DENIED,
                           "The source '%s' named a next page that is not within its base_url.",
                           page->source->name);
    /* "read_only" vouches for a POST to the endpoint's own path alone. */
    if (strcmp(out->method, "POST") == 0 && !url_has_same_path(out->url, reply->call->url))
        return page_fault(page, problem, "names a next page on another path, where a POST might write");
    if (pager->is_marked && !policy_is_wholly_cleared(page->source) && !stays_cleared(pager, out->url))
        return problem_set(
            problem, PROBLEM_FLOW_DENIED,
            "The next page may lie outside the endpoint '%s', and not all of the source '%s' may "
            "receive confidential data.",
            page->endpoint->name, page->source->name);
    return 0;
}

/* Each of these three gives 1 with the next request, 0 if the page names none, or PROBLEM. */

static int next_by_link(const struct pager *pager, const struct page_reply *reply, struct arena *arena,
                        struct endpoint_call *out, struct problem *problem)
{
    const char *reference = NULL;
    int r = link_header_find_next(reply->links, arena, &reference);
    if (r == -ENOMEM)
        return problem_no_memory(problem);
    if (r < 0)
        return page_fault(&pager->page, problem,
                          "has a Link header that is malformed or names two next pages");
    if (!reference)
        return 0;
    return call_by_url(pager, reply, reference, arena, out, problem) < 0 ? PROBLEM : 1;
}

static int next_by_pointer(const struct pager *pager, const struct page_reply *reply, struct arena *arena,
                           struct endpoint_call *out, struct problem *problem)
{
    const struct http_paging *paging = paging_of(pager);
    const struct page *page = &pager->page;
    struct json value = {0};
    if (page_find(page, paging->at, &value, problem) < 0)
        return PROBLEM;
    enum json_type type = json_type(value);
    if (type == JSON_NULL || json_string_is(value, "") || (type == JSON_ABSENT && paging->ends_when_absent))
        return 0;

    bool is_cursor = paging->style == PAGING_CURSOR;
    bool fits = type == JSON_STRING || (is_cursor && type == JSON_NUMBER) ||
                (paging->is_in_body && (type == JSON_ARRAY || type == JSON_OBJECT));
    if (!fits) {
        page_write_fault(page, problem, "has %s at \"%s\", where its %s should be", json_type_name(type),
                         paging->at, is_cursor ? "cursor" : "next URL");
        return problem_hint(problem, "%s",
                            value.text ? ""
                                       : "If the API leaves it out of its last page, the operator "
                                         "can say so with \"ends_when_absent\": true.");
    }
    if (value.len > WAY_ON_MAX_BYTES)
        return page_fault(page, problem, "has more than %d bytes at \"%s\"", WAY_ON_MAX_BYTES, paging->at);
    if (is_cursor)
        return call_at(pager, value, arena, out, problem) < 0 ? PROBLEM : 1;

    const char *reference = NULL;
    int r = json_text(value, arena, &reference);
    if (r < 0)
        return r == -ENOMEM ? problem_no_memory(problem)
                            : page_fault(page, problem, "has a NUL in its next URL");
    return call_by_url(pager, reply, reference, arena, out, problem) < 0 ? PROBLEM : 1;
}

/* A short page isn't the end, because servers cap a page's size as they like. Only an empty one is. */
static int next_by_count(const struct pager *pager, size_t count, struct arena *arena,
                         struct endpoint_call *out, struct problem *problem)
{
    const struct http_paging *paging = paging_of(pager);
    if (count == 0 && (paging->style == PAGING_OFFSET || !paging->has_more))
        return 0;
    return call_by_count(pager, arena, out, problem) < 0 ? PROBLEM : 1;
}

static int find_next(const struct pager *pager, const struct page_reply *reply, struct arena *arena,
                     struct page_turn *turn, struct problem *problem)
{
    const struct http_paging *paging = paging_of(pager);
    const struct page *page = &pager->page;
    if (paging->has_more) {
        struct json more = {0};
        if (page_find(page, paging->has_more, &more, problem) < 0)
            return PROBLEM;
        if (json_type(more) != JSON_BOOLEAN)
            return page_fault(page, problem, "has %s at \"%s\", where true or false should be",
                              json_type_name(json_type(more)), paging->has_more);
        if (!json_is_true(more))
            return 0;
    }
    int r = counts(paging) ? next_by_count(pager, turn->count, arena, &turn->next, problem)
            : paging->at   ? next_by_pointer(pager, reply, arena, &turn->next, problem)
                           : next_by_link(pager, reply, arena, &turn->next, problem);
    if (r == 0 && paging->has_more)
        return page_fault(page, problem, "says that there is more, but gives no way to it");
    turn->has_next = r > 0;
    return r < 0 ? r : 0;
}

/* A server that ignores the parameter, or stays on its last page, answers each new request alike. */
static int refuse_repeat(struct pager *pager, struct json records, struct problem *problem)
{
    struct sha256_hex hash;
    if (sha256_of(records.text, records.len, &hash) < 0)
        return problem_no_memory(problem);
    if (sha256_equal(&hash, &pager->last_records))
        return page_fault(&pager->page, problem,
                          "repeats the records of the page before it, so the pages form a loop");
    pager->last_records = hash;
    return 0;
}

static int read_records(struct pager *pager, struct page_turn *turn, struct problem *problem)
{
    const struct page *page = &pager->page;
    const char *pointer = page->endpoint->records ? page->endpoint->records : "";
    if (page_find(page, pointer, &turn->records, problem) < 0)
        return PROBLEM;
    if (json_type(turn->records) != JSON_ARRAY)
        return page_fault(page, problem, "has %s at \"%s\", where its list of records should be",
                          json_type_name(json_type(turn->records)), pointer);
    turn->count = json_count(turn->records);
    pager->rows += turn->count;
    return turn->count > 0 && counts(paging_of(pager)) ? refuse_repeat(pager, turn->records, problem) : 0;
}

static int check_cap(const struct pager *pager, struct problem *problem)
{
    const struct http_paging *paging = paging_of(pager);
    /* The empty page that shows the end isn't counted. */
    bool needs_empty_page = counts(paging) && !paging->has_more;
    if (pager->page.number < paging->max_pages + needs_empty_page)
        return 0;
    problem_set(problem, PROBLEM_INPUT_TOO_LARGE,
                "The endpoint '%s' of the source '%s' has more pages than its max_pages limit of %" PRIu64
                ".",
                pager->page.endpoint->name, pager->page.source->name, paging->max_pages);
    return problem_hint(problem, "Ask for less, with narrower parameters.");
}

int pager_turn(struct pager *pager, const struct page_reply *reply, struct arena *arena,
               struct page_turn *out, struct problem *problem)
{
    struct page_turn turn = {0};
    pager->page.number++;
    if (page_parse(&pager->page, reply->body, reply->content_type, problem) < 0 ||
        read_records(pager, &turn, problem) < 0 || find_next(pager, reply, arena, &turn, problem) < 0)
        return PROBLEM;
    if (turn.has_next && (note_request(pager, &turn.next, problem) < 0 || check_cap(pager, problem) < 0))
        return PROBLEM;
    *out = turn;
    return 0;
}
