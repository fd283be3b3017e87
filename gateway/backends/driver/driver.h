/* What each backend implements. After `start`, many threads call it at once. */
#pragma once

#include "gateway/backends/driver/evaluator.h"

struct backend_driver {
    const char *name;
    bool may_come_up_later;
    bool can_renew; /* some of its evaluators */
    /* Either check may be NULL. */
    int (*check_successor)(void *state, const struct policy *policy, struct problem *problem);
    int (*check)(const struct policy *policy, const char *state_folder, struct problem *problem);
    int (*start)(const struct policy *policy, const char *state_folder, enum backend_use use, void **state,
                 struct problem *problem);
    void (*stop)(void *state);
    void (*describe)(void *state, struct json_writer *writer);

    /* How many evaluators can exist at once. NULL if there is no such limit. */
    uint64_t (*capacity)(void *state);

    /* NULL if it has only the usual template. */
    enum template_kind (*choose_template)(void *state, const struct job_outline *job);

    /* Gives an evaluator that is ready for its bundle: see evaluator_await_ready. */
    int (*make)(void *state, const struct evaluator_shape *shape, struct evaluator **out,
                struct problem *problem);
    int (*limit_memory)(struct evaluator *evaluator, const struct memory_allowance *allowance,
                        struct problem *problem);
    /* Each of these three may be NULL. */
    void (*divide_cpu_weight)(struct evaluator *evaluator, uint64_t divisor);
    int (*died_for_memory)(struct evaluator *evaluator, struct problem *problem);
    int (*ran_out_of_memory)(struct evaluator *evaluator);

    /* `kill` doesn't wait. `destroy` follows it, waits until nothing of the evaluator is left, and frees it.
     */
    void (*kill)(struct evaluator *evaluator);
    void (*destroy)(struct evaluator *evaluator);
};

extern const struct backend_driver native_driver;
extern const struct backend_driver docker_driver;

struct evaluator evaluator_new(const struct backend_driver *driver, const struct evaluator_shape *shape);

/* Waits for EVALUATOR_READY on a new evaluator's stream. */
MUST_CHECK int evaluator_await_ready(struct evaluator *evaluator, struct frame *ready,
                                     struct problem *problem);

/* The first has a renewable evaluator that has finished killed. After the second, the same struct stands for
 * a new one. -EAGAIN asks for another call; after any other failure, destroy it. */
MUST_CHECK int evaluator_begin_renewal(struct evaluator *evaluator);
MUST_CHECK int evaluator_await_renewal(struct evaluator *evaluator, uint64_t until_ns);

void evaluator_destroy(struct evaluator *evaluator);

/* The layers that not every evaluator has. */
struct isolation {
    bool has_user_namespace, has_landlock;
    bool memory_is_soft, processes_are_soft, cpus_are_soft;
};

void backend_describe_isolation(const struct isolation *isolation, struct json_writer *writer);

/* Adds what the interpreter said about itself to an open object. */
void backend_describe_interpreter(struct json hello, struct json_writer *writer);

/* The options of sluis.process.template that make it import the policy's `preload`: calls `add` with each
 * word. */
void backend_list_python_options(const struct evaluator_policy *policy, enum backend_use use,
                                 void (*add)(void *list, const char *word), void *list);
