#include "evaluator/filter.h"

#include "evaluator/syscall_table.h"

enum {
    AS_BINARY_TREE = 2
};

static int add_rule(scmp_filter_ctx filter, const struct syscall_rule *rule)
{
    struct syscall_name name;
    for (const char *rest = rule->names; (rest = syscall_next_name(rest, &name));) {
        int number = seccomp_syscall_resolve_name(name.text);
        if (number == __NR_SCMP_ERROR)
            return -ENOSYS;
        /* Any other negative number is a call that this architecture doesn't have. */
        if (number < 0)
            continue;
        int r = seccomp_rule_add_array(filter, rule->action, number, syscall_condition_count(rule),
                                       rule->only_if);
        if (r < 0)
            return r;
    }
    return 0;
}

static void release(scmp_filter_ctx *filter)
{
    seccomp_release(*filter);
}

static int compile(scmp_filter_ctx *filter)
{
    *filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int r = *filter ? seccomp_attr_set(*filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) : -ENOMEM;
    /* gVisor can kill only the thread, which stops the call just as well. */
    if (r == -EINVAL)
        r = seccomp_attr_set(*filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_THREAD);
    if (r == 0)
        r = seccomp_attr_set(*filter, SCMP_FLTATR_CTL_OPTIMIZE, AS_BINARY_TREE);
    for (const struct syscall_rule *rule = syscall_rules; r == 0 && rule->names; rule++)
        r = add_rule(*filter, rule);
    return r;
}

int filter_export(int fd)
{
    AUTO(release) scmp_filter_ctx filter = NULL;
    int r = compile(&filter);
    return r < 0 ? r : seccomp_export_bpf(filter, fd);
}

int filter_load(void)
{
    AUTO(release) scmp_filter_ctx filter = NULL;
    int r = compile(&filter);
    return r < 0 ? r : seccomp_load(filter);
}
