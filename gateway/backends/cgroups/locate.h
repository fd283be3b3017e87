/* Finding the gateway's own cgroups. It only reads the texts that it is given. */
#pragma once

#include "common/scope.h"

#include <limits.h>
#include <stdbool.h>

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_COUNT
};

struct cgroup_place {
    bool unified; /* cgroup v2 */
    char folder[PATH_MAX];
};

const char *controller_name(enum controller controller);

/* From /proc/self/cgroup and /proc/self/mountinfo. A controller on no v1 hierarchy belongs to v2.
 * -ENOENT if no mount reaches the process's cgroup. */
MUST_CHECK int cgroup_locate(enum controller controller, const char *memberships, const char *mounts,
                             struct cgroup_place *out);

/* Whether `word` is one of the words that commas, spaces or newlines part in `list`. */
bool cgroup_list_has(const char *list, const char *word);
