/* What each REST route does once its request is admitted. Each responds, or fails with exchange->problem. */
#pragma once

#include "gateway/api/api.h"

MUST_CHECK int route_create_run(struct api *api, struct http_exchange *exchange);
MUST_CHECK int route_get_file(struct api *api, struct http_exchange *exchange);
MUST_CHECK int route_get_sources(struct api *api, struct http_exchange *exchange);
MUST_CHECK int route_get_info(struct api *api, struct http_exchange *exchange);
MUST_CHECK int route_create_token(struct api *api, struct http_exchange *exchange);
int route_delete_token(struct api *api, struct http_exchange *exchange);
int route_get_health(struct api *api, struct http_exchange *exchange);
MUST_CHECK int route_get_readiness(struct api *api, struct http_exchange *exchange);

/* Responds with exchange->problem. `id` is the request's in the audit log, or NULL. */
void route_respond_with_problem(struct http_exchange *exchange, const char *id);
