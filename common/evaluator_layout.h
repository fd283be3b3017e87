/* Where things are inside an evaluator. */
#pragma once

#define INSIDE_UID 1000
#define INSIDE_HOME "/home/sluis"
#define INSIDE_WORKSPACE "/workspace"
#define INSIDE_INPUTS "/input"
#define INSIDE_JOB "/run/job"
#define INSIDE_CACHE "/var/cache/sluis"

#define INSIDE_SCRATCH_FOLDERS INSIDE_WORKSPACE, "/tmp", INSIDE_HOME, "/dev/shm"

#define INSIDE_SLUIS "/run/sluis"
#define INSIDE_GENERATED INSIDE_SLUIS "/generated" /* what is written as a template starts */
#define INSIDE_EMPTY_FOLDER INSIDE_GENERATED "/empty"
#define INSIDE_STILL_PROC \
    INSIDE_GENERATED "/proc" /* copies of the machine's counters, which no longer move */
#define INSIDE_SUPERVISOR INSIDE_SLUIS "/sluis-supervisor"
#define INSIDE_PYTHON_PATH INSIDE_SLUIS "/python"

/* Only in the evaluator's image. */
#define CONTAINER_ENTRYPOINT INSIDE_SLUIS "/sluis-container"
#define CONTAINER_PYTHON "/opt/python/bin/python"
/* Not beneath /run, which Podman copies into a tmpfs with other modes. */
#define CONTAINER_BUNDLE "/bundle"
/* The guard mounts this only if a copy of read_only_paths is to come. It takes those beneath a scratch
 * folder, where Landlock couldn't keep them read-only. */
#define CONTAINER_COPIES "/read-only-paths"
/* In place of the separation, this makes the entry point lock the image in memory. */
#define CONTAINER_PIN_MODE "pin"
/* As the first of Python's options, this makes the container hold a template and nest evaluators. */
#define CONTAINER_NEST_OPTION "--nest"
