/* One input from an endpoint: a single reply, or the records of all its pages as one list. */
#pragma once

#include "gateway/sources/http/exchange.h"

MUST_CHECK int fetch_endpoint(const struct http_client *client, const struct http_endpoint *endpoint,
                              const struct endpoint_call *call, const struct fetch_bounds *bounds,
                              struct staged_input *input, struct problem *problem);
