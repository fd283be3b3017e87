/* Removing a gateway's cgroups. Both the gateway and sluis-sweeper use this. */
#pragma once

#include "common/scope.h"

#define CGROUP_TREE_PREFIX "sluis-"
#define CGROUP_RUN_PREFIX "run-"
#define CGROUP_GATEWAY_LEAF "gateway"

/* Removes one cgroup, and waits up to `patience_ms` for its last processes to end. A missing one is fine. */
int cgroup_remove_when_empty(int parent_fd, const char *name, unsigned patience_ms);

/* Removes OWN/sluis-ID with all in it. If the gateway had moved into it, OWN is put back as it was. */
int cgroup_sweep_tree(const char *folder, unsigned patience_ms);
