/* Between the supervisor and the job. The Python runtime has the other half. */
#pragma once

enum {
    JOB_FD = 3
};

enum job_frame {
    JOB_READY = 1,
    JOB_START, /* the one frame that goes to the job: its files are in place. A byte of flags, or nothing. */
    JOB_RESULT,
    JOB_ERROR,
    JOB_FIGURE,
    JOB_EXIT /* int32_t: the exit code. Sent ahead of the exit, which takes a large process a millisecond. */
};

/* The supervisor's arguments are the numbers of these descriptors, then the job's pid. */
enum supervisor_fd {
    SUPERVISOR_FROM_GATEWAY,
    SUPERVISOR_JOB,
    SUPERVISOR_STDOUT,
    SUPERVISOR_STDERR,
    SUPERVISOR_TO_GATEWAY,
    SUPERVISOR_BUNDLE,
    SUPERVISOR_FD_COUNT
};
