#include "gateway/guard/verify.h"

#include "common/counters.h"
#include "common/evaluator_layout.h"
#include "gateway/guard/masks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *const scratch_folders[] = {INSIDE_SCRATCH_FOLDERS};

static bool number_is(struct json object, const char *key, int64_t expected)
{
    int64_t found = 0;
    return json_integer(json_member(object, key), &found) == 0 && found == expected;
}

/* The value of the last security option with this name, since the last counts. NULL if there is none. */
static const char *security_option(struct json host, const char *name, struct arena *arena)
{
    const char *value = NULL;
    size_t len = strlen(name);
    for (struct json_cursor item = json_cursor(json_member(host, "SecurityOpt")); json_next(&item);) {
        const char *option = "";
        if (json_text(item.value, arena, &option) < 0)
            return NULL;
        /* Engines take NAME=VALUE and NAME:VALUE, and a name alone for true. */
        if (strcspn(option, "=:") == len && strncmp(option, name, len) == 0)
            value = option[len] ? option + len + 1 : "true";
    }
    return value;
}

static bool gains_no_privileges(struct json host, struct arena *arena)
{
    const char *value = security_option(host, "no-new-privileges", arena);
    return value && strcmp(value, "true") == 0;
}

/* As its text or its path, and not a word such as "unconfined". */
static bool has_seccomp_profile(struct json host, struct arena *arena)
{
    const char *value = security_option(host, "seccomp", arena);
    return value && (value[0] == '{' || value[0] == '/');
}

/* Whole options are compared, and of two that disagree the later counts. */
static bool is_capped_tmpfs(struct json host, const char *folder, int64_t bytes)
{
    AUTO_ARENA struct arena arena = {0};
    const char *text = NULL;
    if (json_text(json_member(json_member(host, "Tmpfs"), folder), &arena, &text) < 0)
        return false;
    char size[32];
    snprintf(size, sizeof size, "size=%" PRId64, bytes);
    bool has_size = false, has_nosuid = false, has_nodev = false;
    for (char *rest = arena_text(&arena, text), *option; (option = strsep(&rest, ","));) {
        if (strncmp(option, "size=", strlen("size=")) == 0)
            has_size = strcmp(option, size) == 0;
        has_nosuid = strcmp(option, "nosuid") == 0 || (has_nosuid && strcmp(option, "suid") != 0);
        has_nodev = strcmp(option, "nodev") == 0 || (has_nodev && strcmp(option, "dev") != 0);
    }
    return has_size && has_nosuid && has_nodev;
}

static bool has_capped_mounts(struct json host, const struct guard_order *order)
{
    for (size_t i = 0; i < ARRAY_LEN(scratch_folders); i++)
        if (!is_capped_tmpfs(host, scratch_folders[i], order->scratch_bytes))
            return false;
    for (size_t i = 0; i < order->copy_place_count; i++)
        if (!is_capped_tmpfs(host, order->copy_places[i], order->copy_bytes))
            return false;
    return is_capped_tmpfs(host, CONTAINER_BUNDLE, order->bundle_bytes) &&
           (order->copy_bytes == 0 || is_capped_tmpfs(host, CONTAINER_COPIES, order->copy_bytes));
}

/* Podman doesn't report its masks, which leaves the check that the container makes itself. */
static bool hides_counters(const struct guard_settings *settings, const struct guard_order *order,
                           bool is_podman, struct json host)
{
    if (is_podman)
        return true;
    AUTO_BUF struct buf masks = buf_with_limit(MEGABYTE);
    struct json masked = json_member(host, "MaskedPaths");
    bool hides = spec_list_masks(settings, order, false, &masks) == 0;
    for (const char *path = NULL; hides && (path = masks_next(&masks, path));)
        hides = json_has_string(masked, path);
    return hides && (!spec_replaces_devices(settings, order, false) ||
                     is_capped_tmpfs(host, COUNTERS_DEVICES, SPEC_DEVICES_BYTES));
}

/* An image can ask for volumes, which would be the host's disk. */
static bool mounts_only_memory(struct json container)
{
    for (struct json_cursor mount = json_cursor(json_member(container, "Mounts")); json_next(&mount);)
        if (!json_string_is(json_member(mount.value, "Type"), "tmpfs"))
            return false;
    return true;
}

static const char *find_missing_wall(const struct guard_settings *settings, const struct guard_order *order,
                                     bool is_podman, struct json container)
{
    AUTO_ARENA struct arena arena = {0};
    struct json host = json_member(container, "HostConfig");
    const struct {
        const char *name;
        bool holds;
    } walls[] = {
        {"no network", json_string_is(json_member(host, "NetworkMode"), "none")},
        {"a read-only root", json_is_true(json_member(host, "ReadonlyRootfs"))},
        {"no privileges",
         !json_is_true(json_member(host, "Privileged")) && json_count(json_member(host, "CapAdd")) == 0 &&
             json_count(json_member(host, "CapDrop")) > 0 && gains_no_privileges(host, &arena)},
        {"the seccomp profile", has_seccomp_profile(host, &arena)},
        {"user " SPEC_USER, json_string_is(json_member(json_member(container, "Config"), "User"), SPEC_USER)},
        {"no log", json_string_is(json_member(json_member(host, "LogConfig"), "Type"), "none")},
        {"tmpfs mounts of a limited size", has_capped_mounts(host, order)},
        {"masks over the machine's counters", hides_counters(settings, order, is_podman, host)},
        {"no mount of the host; does the image have a VOLUME?", mounts_only_memory(container)},
        {"the runtime",
         !settings->runtime || json_string_is(json_member(host, "Runtime"), settings->runtime)},
    };
    for (size_t i = 0; i < ARRAY_LEN(walls); i++)
        if (!walls[i].holds)
            return walls[i].name;
    return NULL;
}

int verify_container(const struct guard_settings *settings, const struct guard_order *order, bool is_podman,
                     struct json container, struct soft_limits *soft, struct problem *problem)
{
    const char *missing = find_missing_wall(settings, order, is_podman, container);
    if (missing)
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                           "The engine didn't give the container what it must have: %s.", missing);

    struct json host = json_member(container, "HostConfig");
    int64_t memory_bytes = order->limits.memory_bytes;
    *soft = (struct soft_limits){.memory = !number_is(host, "Memory", memory_bytes) ||
                                           !number_is(host, "MemorySwap", memory_bytes),
                                 .processes = !number_is(host, "PidsLimit", spec_pids_limit(settings, order)),
                                 .cpus = !number_is(host, "CpuQuota", order->cpus * SPEC_CPU_PERIOD_US)};
    if (settings->allow_soft_limits || !(soft->memory || soft->processes || soft->cpus))
        return 0;
    problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "The engine dropped the container's limit on %s.",
                soft->memory      ? "memory and swap"
                : soft->processes ? "processes"
                                  : "CPU");
    return problem_hint(problem,
                        "A rootless engine needs cgroup v2 for limits. To accept weaker ones, set "
                        "allow_soft_limits in the policy, and give a guard of your own --allow-soft-limits.");
}
