/* How the gateway reaches a guard: at the policy's socket, or by starting one of its own. Any thread may use
 * it. */
#pragma once

#include "gateway/base/child.h"
#include "gateway/guard/protocol/messages.h"
#include "gateway/policy/policy.h"

#include <pthread.h>

struct guard_link {
    const struct evaluator_policy *policy;
    pthread_mutex_t lock; /* of all below, which are for a guard of its own */
    struct arena arena;
    struct buf command;
    struct child guard;
    int guard_fd, name_lock_fd;
};

/* Close it afterwards, also when this fails. */
MUST_CHECK int guard_link_open(struct guard_link *link, const struct policy *policy, const char *state_folder,
                               struct problem *problem);

/* Waits until a guard of its own has removed its containers. */
void guard_link_close(struct guard_link *link);

/* A new connection, for one container. A guard of its own that has died is replaced. */
MUST_CHECK int guard_link_connect(struct guard_link *link, struct problem *problem);

/* Sends `message` and waits for the answer. An answer with an error fails, in the guard's words. */
MUST_CHECK int guard_ask(int connection_fd, struct json_writer *message, unsigned timeout_ms,
                         struct guard_message *answer, struct problem *problem);
