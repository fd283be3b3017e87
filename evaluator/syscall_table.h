/* The one list of system calls from which the evaluator's filter and the container engine's profile are both
 * made. */
#pragma once

#include <seccomp.h>
#include <stddef.h>

struct syscall_rule {
    const char *names; /* parted by spaces */
    const char *reason;
    uint32_t action;
    struct scmp_arg_cmp only_if[2]; /* zeroed where there is no condition */
};

/* Each ends with a rule that has no names. */
extern const struct syscall_rule syscall_rules[];

/* What the evaluator's filter allows besides, and the job's own filter takes away again. */
extern const struct syscall_rule syscall_rules_of_supervisor[];

/* What the job's filter does with calls through which runs could pass data to each other. */
extern const struct syscall_rule syscall_rules_of_separation[];

/* What a container needs besides, between the engine's loading of its profile and Sluis's loading of the
 * filter. */
extern const struct syscall_rule syscall_rules_of_start[];

/* What the template of a nesting container needs besides. No code of a caller or a gateway runs in it. */
extern const struct syscall_rule syscall_rules_of_nesting[];

struct syscall_name {
    char text[32];
};

/* for (const char *rest = rule->names; (rest = syscall_next_name(rest, &name));) ... */
const char *syscall_next_name(const char *rest, struct syscall_name *name);

unsigned syscall_condition_count(const struct syscall_rule *rule);
