/* How an HTTP source pages, and how it proves who it is. A text that may be left out is NULL when it is. */
#pragma once

#include "gateway/base/json.h"

enum paging_style {
    PAGING_NONE,
    PAGING_LINK,
    PAGING_NEXT_URL,
    PAGING_CURSOR,
    PAGING_OFFSET,
    PAGING_PAGE
};

struct http_paging {
    enum paging_style style;
    const char *at, *has_more; /* JSON Pointers */
    bool ends_when_absent;     /* the last page may have nothing at `at` */
    const char *param;         /* carries the cursor, the offset or the page's number */
    bool is_in_body;
    uint64_t start, max_pages;
};

/* The client credentials grant, as the request that asks for a token. */
struct http_oauth {
    const char *token_url; /* as written: the HTTP driver parses and checks it */
    const char *authorization;
    const char *form;
};

/* Basic authentication isn't here, because the loader turns it into a header. */
struct http_auth {
    const char *query_name, *query_value;
    struct http_oauth oauth;
};

struct http_client_certificate {
    const char *file, *key_file, *key_password;
};

struct http_proxy {
    const char *url; /* as written */
    const char *username, *password;
};

/* The name in a body template's {"$param": NAME}; absent for any other value. */
static inline struct json http_body_placeholder(struct json value)
{
    return json_member(value, "$param");
}

bool http_body_has_placeholder(struct json body, const char *name);

enum {
    HTTP_POINTER_MAX_LEN = 255
};
