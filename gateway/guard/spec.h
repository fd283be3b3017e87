/* What the guard asks of the engine for its two kinds of container: evaluators, and their image's pinner. */
#pragma once

#include "gateway/base/json_writer.h"
#include "gateway/guard/order.h"

#define SPEC_LABEL "sluis.guard"
#define SPEC_USER "1000:1000"

enum {
    SPEC_CPU_PERIOD_US = 100000,
    SPEC_DEVICES_BYTES = 64 * 1024,
    IMAGE_MAX_LAYERS = 128
};

struct image {
    const char *id;
    /* Its folders on the engine's host, if a container's root doesn't lead to their pages. */
    const char *layers[IMAGE_MAX_LAYERS];
    size_t layer_count;
};

/* Whether the runtime is one such as gVisor or Kata, whose own threads count in the container's cgroup. */
bool spec_has_own_kernel(const struct guard_settings *settings);

/* NULL if the order's container may nest evaluators. */
const char *spec_why_not_nest(const struct guard_settings *settings, const struct guard_order *order,
                              bool for_podman);

int64_t spec_pids_limit(const struct guard_settings *settings, const struct guard_order *order);

/* Whether /sys/devices is a tmpfs, in which sluis-container lists the processors, rather than masked. */
bool spec_replaces_devices(const struct guard_settings *settings, const struct guard_order *order,
                           bool for_podman);

/* As masks_list does. It adds nothing if the order leaves the engine's default masks, or nests. */
MUST_CHECK int spec_list_masks(const struct guard_settings *settings, const struct guard_order *order,
                               bool for_podman, struct buf *out);

/* Podman gets the profile's path from the settings, and other engines its text. */
MUST_CHECK int spec_write_create(const struct guard_settings *settings, const struct guard_order *order,
                                 const char *profile, bool for_podman, struct buf *out);
MUST_CHECK int spec_write_update(const struct guard_settings *settings, const struct guard_order *order,
                                 struct buf *out);
MUST_CHECK int spec_write_pinner(const struct guard_settings *settings, const struct image *image,
                                 bool for_podman, struct buf *out);
