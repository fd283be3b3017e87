/* Between the supervisor and the job. The Python runtime has the other half. */
#pragma once

enum {
    JOB_FD = 3
};

/* SECCOMP_IOCTL_NOTIF_SET_FLAGS of Linux 6.6, which distributions' headers lack. */
#define LISTENER_SET_FLAGS 0x40082104UL

/* fcntl(the path's length, this, the path) has the supervisor open a file of one of the job's processes in
 * /proc, and gives the descriptor. The kernel has no such command. */
#define JOB_OPEN_PROC_FILE 0x534C01

enum job_frame {
    JOB_READY = 1,
    JOB_START, /* to the job: its files are in place. A byte of flags, then the seed. */
    JOB_RESULT,
    JOB_ERROR,
    JOB_FIGURE,
    JOB_EXIT, /* int32_t: the exit code. Sent ahead of the exit, which takes a large process a millisecond. */
    JOB_LISTENER, /* before Python runs: the int32_t number of the job's seccomp listener, or -1 if it has
                    none. The supervisor takes a copy, and answers with one byte. */
    JOB_FETCH,    /* a uint32_t ticket, then the payload of EVALUATOR_FETCH */
    JOB_FETCHED,  /* to the job: that ticket if job/fetched.json has the answer, and 0 if the run is ending */
    JOB_RELEASE   /* as EVALUATOR_RELEASE */
};

/* The supervisor's arguments are the numbers of these descriptors, then the rest. */
enum supervisor_fd {
    SUPERVISOR_FROM_GATEWAY,
    SUPERVISOR_JOB,
    SUPERVISOR_STDOUT,
    SUPERVISOR_STDERR,
    SUPERVISOR_TO_GATEWAY,
    SUPERVISOR_BUNDLE,
    SUPERVISOR_OOM_COUNTER, /* -1 unless the supervisor is in a container that has one */
    SUPERVISOR_FD_COUNT
};

enum {
    SUPERVISOR_JOB_PID = SUPERVISOR_FD_COUNT,
    SUPERVISOR_SEPARATION,
    SUPERVISOR_ARGUMENT_COUNT
};
