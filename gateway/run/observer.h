/* Lets a door follow a run while it goes on. A results-only run tells its observer nothing. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

struct run_progress {
    const char *stage;      /* "fetch" or "run" */
    uint64_t fetched_bytes; /* of all inputs so far */
};

/* Either function may be NULL, and neither may block for long. They are called one at a time, from any
 * thread, and only once the request is admitted and on record. */
struct run_observer {
    void *context;
    /* Every 200 ms at most while a fetch gets data, and once as the code starts. */
    void (*progress)(void *context, const struct run_progress *progress);
    /* `stream` is "stdout" or "stderr". Pieces end between characters, but needn't be valid UTF-8. Up to its
     * limit a stream is passed on as it comes; its end follows when the code has ended. */
    void (*output)(void *context, const char *stream, const char *text, size_t len);
};

struct run;

/* For the pipeline. */
void observer_watch_fetch(struct run *run);
void observer_watch_output(struct run *run);
