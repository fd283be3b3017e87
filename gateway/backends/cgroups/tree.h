/* The inside of a cgroup tree, for this folder alone. */
#pragma once

#include "gateway/backends/cgroups/cgroup.h"
#include "gateway/base/child.h"

#include <stdatomic.h>

struct hierarchy {
    struct cgroup_place own;
    char folder[PATH_MAX + 32]; /* OWN/sluis-ID */
    int fd; /* of `folder`, and locked while the gateway lives; negative if it wasn't made */
};

struct cgroup_tree {
    struct hierarchy hierarchies[CONTROLLER_COUNT];
    size_t hierarchy_count;
    const struct hierarchy *of[CONTROLLER_COUNT]; /* NULL for a controller that can't be had */
    char why_not[CONTROLLER_COUNT][320];
    atomic_uint_fast64_t next_number;
    struct child sweeper;
    int sweeper_lifeline_fd;
};

/* Whether systemd says that the gateway's cgroup, `folder`, is a unit's and isn't delegated. */
bool cgroup_is_undelegated_unit(const char *folder);

/* Asks systemd to move the gateway into a new scope that is delegated to it. */
MUST_CHECK int cgroup_enter_systemd_scope(void);
