/* A nesting container: its pid 1 starts a template, and has it fork one evaluator at a time into new
 * namespaces. The container's cgroup is then the limit of that one run. */
#pragma once

#include "evaluator/handover.h"

struct nest {
    int from_gateway_fd, to_gateway_fd, oom_counter_fd;
    int template_fd; /* takes a struct evaluator_order */
    struct evaluator_order order;
};

/* Returns once the template serves. If it doesn't start, tells the gateway why and exits. */
MUST_CHECK int nest_start_template(const struct handover *handover, char *const *argv, struct nest *out);

/* Passes frames between the gateway and each evaluator in turn. Gives 0 when the container is to end. */
MUST_CHECK int nest_relay(const struct nest *nest);
