/* What the gateway and the evaluator's programs say to each other. docs/architecture.md has the whole
 * exchange. Numbers are in the machine's byte order, and no struct has padding or pointers. */
#pragma once

#include "common/usage.h"

/* An evaluator's image can be older or newer than the guard. Any change below needs a new number. */
enum {
    EVALUATOR_PROTOCOL_VERSION = 6
};

/* How far runs are kept from signalling to each other through what the kernel shares. */
enum separation {
    SEPARATION_OFF,   /* the policy says allow_covert_channels */
    SEPARATION_USUAL, /* locks, futexes and the machine's counters */
    SEPARATION_STRICT /* the page cache too, since the policy has a confidential source */
};

/* The launcher's descriptors, besides stdout and stderr. */
enum {
    TEMPLATE_CONTROL_FD = 3,  /* datagrams: the template's hello, then orders and their answers */
    TEMPLATE_LIFELINE_FD = 4, /* a pipe; at its end the launcher kills the template */
    /* With --join: the namespaces that hold a private root. */
    TEMPLATE_ROOT_USER_FD = 5,
    TEMPLATE_ROOT_MOUNT_FD = 6
};

/* With --private the launcher sends this before the hello, along with those two namespaces. */
struct private_root_report {
    uint64_t bytes;
    char left_out[512];
};

enum {
    TEMPLATE_HELLO_MAX = 64 * 1024
};

/* Asks the template for one evaluator. With it come the evaluator's stream, then one file for each cgroup
 * that it is to join. The answer is an int32_t: 0 with a pidfd, or a negative errno. */
struct evaluator_order {
    uint64_t scratch_bytes;
    uint64_t process_rlimit; /* 0 where a cgroup counts the processes */
    uint64_t separation;
    uint64_t has_oom_counter; /* a container's counter then comes in place of the cgroups */
};

/* Frames on an evaluator's stream. */
enum evaluator_frame {
    /* From the gateway. */
    EVALUATOR_BUNDLE_FILE = 32, /* starts or replaces a file: "job/NAME", "input/NAME" or "workspace/PATH" */
    EVALUATOR_BUNDLE_DATA,
    EVALUATOR_START,         /* struct evaluator_start */
    EVALUATOR_INTERRUPT,     /* the deadline has passed: let the job say where it was, then end it */
    EVALUATOR_STOP,          /* end the job now */
    EVALUATOR_BUNDLE_REMOVE, /* names a file as EVALUATOR_BUNDLE_FILE does */
    EVALUATOR_RESUME,        /* struct evaluator_watch; the files that answer EVALUATOR_FETCH are all there */

    /* From the gateway to a container that has CONTAINER_COPIES, before all else. */
    EVALUATOR_COPY_ENTRY = 56, /* struct evaluator_copy, then a path and a link's target, each with its NUL */
    EVALUATOR_COPY_DATA,
    EVALUATOR_COPY_END,

    /* Between the gateway and pid 1 of a nesting container. An evaluator can neither get nor send these. */
    EVALUATOR_RENEW = 60, /* end this evaluator, and fork the next */
    EVALUATOR_RENEWED,    /* the old one is gone, and all that follows comes from the next */

    /* From the supervisor. */
    EVALUATOR_READY = 64, /* in a container: JSON about the interpreter */
    EVALUATOR_FAILED,     /* text: the sandbox failed, not the job */
    EVALUATOR_STDOUT,
    EVALUATOR_STDERR,
    EVALUATOR_RESULT, /* a piece of the result's JSON */
    EVALUATOR_ERROR,  /* JSON: type, message, line, traceback, hint */
    EVALUATOR_FIGURE, /* a piece of a PNG; an empty one ends it */
    EVALUATOR_EXITED, /* struct evaluator_exit; the job's processes run no more, and only files follow */
    EVALUATOR_FILE,   /* starts a file: its path beneath /workspace */
    EVALUATOR_FILE_DATA,
    EVALUATOR_FILES_CUT, /* a file was left out */
    EVALUATOR_DONE,    /* with a struct evaluator_parked if the job is kept; another bundle may then follow */
    EVALUATOR_FETCH,   /* JSON: what the code asks for. Its processes are stopped until the gateway's next
                          order. */
    EVALUATOR_RELEASE, /* the uint32_t numbers of fetched files that a kept job has no more use for */
    EVALUATOR_FILES_SAME, /* in place of all files, if JOB_FILES_ARE_SAVED and they are as it last sent them
                           */
};

/* What the supervisor is to watch, where the gateway can't. Each is 0 if it is not to. */
struct evaluator_watch {
    uint64_t oom_counter; /* that of the container's cgroup */
    struct memory_allowance memory;
    uint64_t processes;
};

/* A folder, a file or a link of read_only_paths. */
struct evaluator_copy {
    uint64_t mode;
    int64_t modified_s; /* Python takes a module's bytecode only if its source has the time that it had */
};

#define EVALUATOR_WORKSPACE_PREFIX "workspace/"

/* The runtime gets these too. */
enum evaluator_job_flag {
    JOB_IS_KEPT = 1,     /* it belongs to a session, and is stopped rather than killed at the run's end */
    JOB_HAS_OPTIONS = 2, /* job.json has some, so it must be read before the code runs */
    JOB_MAY_FETCH = 4,
    JOB_FILES_ARE_SAVED = 8 /* the session's workspace is just what the evaluator last sent */
};

struct evaluator_parked {
    uint64_t held_bytes; /* of the job's memory and its scratch files */
};

enum {
    EVALUATOR_SEED_BYTES = 16
};

struct evaluator_start {
    char seed[2 * EVALUATOR_SEED_BYTES]; /* of the job's random numbers, in hexadecimal; the first 12 digits
                                            are the time in ms */
    uint64_t files_bytes;                /* the most to return */
    uint64_t job_flags;
    struct evaluator_watch watch;
};

enum evaluator_ending {
    ENDED_BY_EXIT,   /* value: the exit code */
    ENDED_BY_SIGNAL, /* value: the signal */
    ENDED_BY_MEMORY, /* this and the next: see struct evaluator_watch */
    ENDED_BY_PROCESSES,
    ENDED_BY_GATEWAY,   /* after EVALUATOR_INTERRUPT or EVALUATOR_STOP */
    ENDED_BY_BAD_FRAME, /* the code wrote to the runtime's descriptor */
    ENDED_BY_WAKING     /* it didn't stay stopped during a fetch */
};

struct evaluator_exit {
    uint32_t ending;
    int32_t value;
};

enum {
    EVALUATOR_MAX_FILES = 1000,
    EVALUATOR_MAX_PATH = 1024,
    EVALUATOR_MAX_DEPTH = 64,
    EVALUATOR_MAX_ERROR = 64 * 1024,
    EVALUATOR_INTERRUPT_GRACE_MS = 100,
    EVALUATOR_KEPT_GRACE_MS = 700 /* longer, since variables are at stake */
};
