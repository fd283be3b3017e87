/* What each backend implements. After `start`, many threads call it at once. */
#pragma once

#include "gateway/backends/backend.h"

struct backend_driver {
    const char *name;
    int (*check)(const struct policy *policy, const char *state_folder, struct problem *problem);
    int (*start)(const struct policy *policy, const char *state_folder, enum backend_use use, void **state,
                 struct problem *problem);
    void (*stop)(void *state);
    void (*describe)(void *state, struct json_writer *writer);

    /* Gives an evaluator with its stream_fd set, on which EVALUATOR_READY is still to come. */
    int (*make)(void *state, const struct evaluator_shape *shape, struct evaluator **out,
                struct problem *problem);
    int (*limit_memory)(struct evaluator *evaluator, const struct memory_allowance *allowance);
    int (*ran_out_of_memory)(struct evaluator *evaluator);

    /* `kill` doesn't wait. `destroy` follows it, waits until nothing of the evaluator is left, and frees it.
     */
    void (*kill)(struct evaluator *evaluator);
    void (*destroy)(struct evaluator *evaluator);
};

extern const struct backend_driver native_driver;
