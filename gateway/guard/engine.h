/* The container engine's API on its Unix socket: Docker 20.10 and later, or Podman. One thread uses one
 * client. */
#pragma once

#include "common/buf.h"
#include "gateway/base/json.h"
#include "gateway/base/problem.h"

struct engine {
    const char *socket_path;
    void *curl;
    unsigned minor_version; /* of the API; 0 until the engine has been asked */
    bool is_podman;
    long status;       /* of the last reply */
    struct buf text;   /* its body */
    struct json reply; /* that as JSON; absent if it is none */
};

/* Once, before any thread starts. */
MUST_CHECK int engine_set_up(void);

struct engine engine_at(const char *socket_path);
void engine_close(struct engine *engine);

/* Agrees on a version of the API. The other calls do so themselves if need be. */
MUST_CHECK int engine_greet(struct engine *engine, struct problem *problem);

/* Fails, in the engine's own words, unless the status is 2xx. `aim` completes "The container engine can't
 * ...". `body` is JSON or NULL, and the path is without the version. */
MUST_CHECK PRINTF_LIKE(6) int engine_call(struct engine *engine, const char *aim, const char *method,
                                          const char *body, struct problem *problem, const char *path_format,
                                          ...);

/* Gives a socket that carries the container's stdin, and its output in the engine's frames. */
MUST_CHECK int engine_attach(struct engine *engine, const char *container, struct problem *problem);
