/* The gateway's HTTP doors under one policy. A request keeps the one that it began with. */
#pragma once

#include "gateway/api/file_store.h"
#include "gateway/api/http_server.h"
#include "gateway/run/pipeline.h"

enum {
    API_FILE_LIFETIME_MINUTES = 15
};

struct api {
    struct port *port;
    struct pipeline *pipeline;
    struct file_store *files;
    pthread_mutex_t *large_parse_lock; /* checking a large body takes several times its size */
};

/* The two steps of an http_handler, whose context is a `struct api`. */
void api_admit(void *context, struct http_exchange *exchange);
void api_answer(void *context, struct http_exchange *exchange);

/* Records a request that was refused before the pipeline. False if it was only counted. */
bool api_record_refusal(struct api *api, const struct run *run, const struct problem *problem);
