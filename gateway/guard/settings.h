/* What the guard's operator decides. A gateway can change none of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct guard_settings {
    const char *engine; /* its socket */
    const char *image;
    const char *runtime;      /* NULL for the engine's default */
    const char *name;         /* in each container's label */
    const char *profile_path; /* where the seccomp profile is written for Podman, which takes only a file */
    bool allow_soft_limits, container_per_run;
    uint64_t max_containers, max_memory_mb, max_cpus, max_processes, max_scratch_mb;
};
