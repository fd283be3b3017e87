/* A thread that starts a pipeline while its server already answers, and then does the housekeeping. */
#pragma once

#include "gateway/run/pipeline.h"

#include <stdatomic.h>

struct mcp_keeper {
    struct pipeline *pipeline;
    pthread_t thread;
    int started_fd, stop_fd;
    atomic_bool has_failed;
    struct problem problem; /* why it has */
};

MUST_CHECK int mcp_keeper_start(struct mcp_keeper *keeper, struct pipeline *pipeline);

/* Waits until the pipeline has started, or has failed to. */
MUST_CHECK int mcp_keeper_await(struct mcp_keeper *keeper, int cancel_fd, struct problem *problem);

/* Waits for a start that is under way, so that the pipeline can then be closed. */
void mcp_keeper_stop(struct mcp_keeper *keeper);
