/* Decides from each page whether there is another, and which request fetches it. It does no I/O.
 *
 * Whatever is unclear is a failure, never the end: an end that comes early would pass for all of the data. */
#pragma once

#include "gateway/sources/http/endpoint.h"
#include "gateway/sources/http/page.h"

struct pager {
    /* The caller sets these, and zeroes the rest. */
    struct page page;
    const struct url *base;
    const struct endpoint_call *approved;
    bool is_marked;

    uint64_t rows;
    void *asked; /* a search tree with a hash of each request so far */
    struct sha256_hex last_records;
};

struct page_reply {
    const struct endpoint_call *call; /* the one that was answered, after any redirects */
    const struct buf *body;
    const char *content_type, *links;
};

struct page_turn {
    struct json records; /* a list, within the reply's body */
    size_t count;
    bool has_next;
    struct endpoint_call next; /* needs nothing of the reply */
};

void pager_free(struct pager *pager);

MUST_CHECK int pager_begin(struct pager *pager, struct arena *arena, struct endpoint_call *first,
                           struct problem *problem);

MUST_CHECK int pager_turn(struct pager *pager, const struct page_reply *reply, struct arena *arena,
                          struct page_turn *out, struct problem *problem);
