/* The last steps of every evaluator: its confined pid 1 forks the job and becomes the supervisor.
 * Nothing here allocates, since pid 1 may still be borrowing a template's memory. */
#pragma once

#include "common/evaluator_protocol.h"
#include "common/scope.h"

#include <sys/types.h>

struct handover {
    int from_gateway_fd, to_gateway_fd, bundle_fd, oom_counter_fd;
    int job_socket[2], stdout_pipe[2], stderr_pipe[2]; /* [0] is the supervisor's end */
    pid_t job_pid;
    enum separation separation;
};

MUST_CHECK int handover_make_channels(struct handover *handover);

/* In the job: waits until the supervisor has a copy of its filter's listener. -1 says that there is none. */
MUST_CHECK int handover_offer_listener(const struct handover *handover, int listener_fd);

/* In the job: leaves it stdin, stdout, stderr and JOB_FD, and nothing else. */
MUST_CHECK int handover_keep_job_descriptors(const struct handover *handover);

/* Returns only on failure. */
MUST_CHECK int handover_become_supervisor(const struct handover *handover);

/* Tells the gateway which step failed, and exits. */
_Noreturn void handover_fail(const struct handover *handover, const char *aim, int error);
