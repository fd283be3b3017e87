/* The one kind of container that the guard makes: what it asks of the engine, and what it demands to read
 * back. */
#pragma once

#include "gateway/base/json_writer.h"
#include "gateway/guard/order.h"

#define SPEC_LABEL "sluis.guard"

/* The limits that the engine doesn't enforce, or not as they were asked for. */
struct soft_limits {
    bool memory, processes, cpus;
};

/* Whether the runtime is one such as gVisor or Kata, whose own threads count in the container's cgroup. */
bool spec_has_own_kernel(const struct guard_settings *settings);

/* Podman gets the profile's path from the settings, and other engines its text. */
MUST_CHECK int spec_write_create(const struct guard_settings *settings, const struct guard_order *order,
                                 const char *profile, bool for_podman, struct buf *out);
MUST_CHECK int spec_write_update(const struct guard_settings *settings, const struct container_limits *limits,
                                 struct buf *out);

/* Compares an inspected container with its order. Fails for any difference, except a limit that the settings
 * allow to be soft. */
MUST_CHECK int spec_verify(const struct guard_settings *settings, const struct guard_order *order,
                           struct json container, struct soft_limits *soft, struct problem *problem);
