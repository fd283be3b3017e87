/* What every backend tells its interpreter, and tells about itself. */
#include "gateway/backends/driver/driver.h"

void backend_describe_isolation(const struct isolation *isolation, struct json_writer *writer)
{
    static const char *const always[] = {
        "pid_namespace",    "mount_namespace", "network_namespace", "ipc_namespace", "uts_namespace",
        "cgroup_namespace", "read_only_root",  "no_capabilities",   "no_new_privs",  "seccomp"};
    const struct {
        bool is_soft;
        const char *layer, *limit;
    } limits[] = {{isolation->memory_is_soft, "memory_cgroup", "memory_mb"},
                  {isolation->processes_are_soft, "pids_cgroup", "processes"},
                  {isolation->cpus_are_soft, "cpu_cgroup", "cpus"}};

    json_begin_object(writer, "isolation");
    json_begin_array(writer, "layers");
    if (isolation->has_user_namespace)
        json_put_text(writer, NULL, "user_namespace");
    for (size_t i = 0; i < ARRAY_LEN(always); i++)
        json_put_text(writer, NULL, always[i]);
    if (isolation->has_landlock)
        json_put_text(writer, NULL, "landlock");
    for (size_t i = 0; i < ARRAY_LEN(limits); i++)
        if (!limits[i].is_soft)
            json_put_text(writer, NULL, limits[i].layer);
    json_end(writer);
    json_begin_array(writer, "soft_limits");
    for (size_t i = 0; i < ARRAY_LEN(limits); i++)
        if (limits[i].is_soft)
            json_put_text(writer, NULL, limits[i].limit);
    json_end(writer);
    json_end(writer);
}

void backend_describe_interpreter(struct json hello, struct json_writer *writer)
{
    static const char *const told[] = {"python", "preloaded", "packages", "packages_omitted"};
    for (size_t i = 0; i < ARRAY_LEN(told); i++) {
        struct json value = json_member(hello, told[i]);
        if (value.text)
            json_put_value(writer, told[i], value);
    }
}

void backend_list_python_options(const struct evaluator_policy *policy, enum backend_use use,
                                 void (*add)(void *list, const char *word), void *list)
{
    if (use != BACKEND_FOR_MANY_RUNS)
        add(list, "--one-run");
    /* One run gains nothing from the default imports: it pays for those that it needs either way. */
    if (use != BACKEND_FOR_MANY_RUNS && policy->preload_is_default)
        return;
    for (size_t i = 0; i < policy->preload.count; i++) {
        add(list, policy->preload_is_default ? "--preload-if-installed" : "--preload");
        add(list, policy->preload.items[i]);
    }
}
