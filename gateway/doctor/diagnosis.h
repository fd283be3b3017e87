/* Why a backend doesn't start, and what to do about it. */
#pragma once

#include "gateway/doctor/findings.h"

#define FIX_CGROUPS                                                                                         \
    "Give Sluis cgroups of its own: put Delegate=yes in its systemd unit, or start it with "                \
    "`systemd-run --user --scope -p Delegate=yes sluis ...`. Before systemd 252, a user also needs "        \
    "`Delegate=cpu memory pids` in a drop-in for user@.service. Cgroup v1 needs root. In a container, use " \
    "the "                                                                                                  \
    "Docker backend."

/* What on this machine can forbid user namespaces. */
struct host_switches {
    bool apparmor_restricts, unprivileged_clone_is_off, none_are_allowed, is_under_seccomp;
};

/* `proc` is where procfs is mounted. It only reads. */
struct host_switches host_switches_read(const char *proc);

/* Fills in a failure from the problem that backend_start gave. */
void diagnose(const struct problem *problem, const struct host_switches *host, struct finding *finding);
