/* The supervisor is pid 1 of an evaluator. It trusts the gateway, and distrusts the job and all that the job
 * wrote. */
#pragma once

#include "common/evaluator_protocol.h"
#include "common/frame.h"
#include "evaluator/job_protocol.h"
#include "evaluator/mediator/mediator.h"
#include "evaluator/supervisor/fingerprint.h"

/* The job's memory as it was last measured, and counters that were quick to read then. */
struct weight {
    uint64_t bytes, faults, resident_pages, shared_pages;
};

struct supervisor {
    int fds[SUPERVISOR_FD_COUNT];
    pid_t job_pid;
    enum separation separation;
    struct mediator mediator;
    int child_signals_fd;
    struct frame_reader from_gateway, from_job;
    struct buf to_gateway;
    struct evaluator_start start;
    struct fingerprint no_files, sent_files; /* the start, and that of a parked job's workspace */
    struct weight weight;
    bool job_is_parked;
    bool job_has_fetched; /* in this run or an earlier one */
    bool job_lingers;     /* its last run is over and left no files, so it is only stopped until the evaluator
                             ends */
};

/* Queues a frame for the gateway. The queue is sent when it is large, and by supervisor_flush. */
MUST_CHECK int supervisor_send(struct supervisor *supervisor, enum evaluator_frame type, const void *data,
                               size_t len);
MUST_CHECK int supervisor_flush(struct supervisor *supervisor);

/* Writes the files that the gateway sends, up to EVALUATOR_START. */
MUST_CHECK int bundle_receive(struct supervisor *supervisor);

/* The parts of that, for files that come while the job is held. `*file_fd` is the file being written, or -1.
 * A frame that isn't about a file is -EBADMSG. */
MUST_CHECK int bundle_unseal(const struct supervisor *supervisor);
MUST_CHECK int bundle_take_frame(const struct supervisor *supervisor, const struct frame *frame,
                                 int *file_fd);
MUST_CHECK int bundle_seal(struct supervisor *supervisor);

enum hold_ending {
    HOLD_ANSWERED,
    HOLD_INTERRUPTED, /* by the order of that name, and likewise the next */
    HOLD_STOPPED,
    HOLD_BROKEN /* a process ran, so all were killed */
};

/* Stops every process, passes the asks on, writes the answer's files and lets the processes go on. Gives an
 * enum hold_ending or a negative errno. */
MUST_CHECK int hold_for_fetch(struct supervisor *supervisor, const char *asks, size_t len);

/* Starts the job and passes on what it says. When it ends, kills, stops or parks it and all else, and queues
 * EVALUATOR_EXITED. */
MUST_CHECK int relay_job(struct supervisor *supervisor);

/* Stops the job and kills every other process. False if that can't be made sure of. */
bool park_job(const struct supervisor *supervisor);

/* Call it after a signal from a child. True if the parked job has ended, or found a way to wake. */
bool park_is_broken(const struct supervisor *supervisor);

uint64_t park_held_bytes(struct supervisor *supervisor);

/* Of every process but the supervisor. -ENOENT if /proc is hidden. */
MUST_CHECK int watch_list_processes(struct buf *pids);
uint64_t watch_scratch_bytes(void);

bool watch_is_needed(const struct evaluator_watch *watch);

/* Gives 1 with the limit that the job has passed, 0, or a negative errno. */
MUST_CHECK int watch_find_excess(const struct supervisor *supervisor, enum evaluator_ending *excess);

/* False only if the working directory is surely empty. */
bool collect_has_files(void);

/* Queues the regular files beneath the working directory, or EVALUATOR_FILES_SAME. */
MUST_CHECK int collect_files(struct supervisor *supervisor);
