/* What a run's processes use, read from /proc: for limits that no cgroup enforces. */
#pragma once

#include "common/buf.h"

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>

struct memory_allowance {
    uint64_t code_bytes;   /* memory_mb */
    uint64_t bundle_bytes; /* on top of that, since the bundle's pages are charged to the evaluator */
};

/* A list of processes is a buf of longs. Any of them may end at any moment, which isn't an error. */
static inline struct buf usage_no_pids(void)
{
    return buf_with_limit(1024 * 1024 * sizeof(long));
}

/* Whether the processes and `scratch_bytes` of files together hold more than is allowed. */
bool usage_is_past(const struct buf *pids, uint64_t scratch_bytes, const struct memory_allowance *allowance);

/* Their share of the memory that isn't a disk's. */
uint64_t usage_held_bytes(const struct buf *pids);

uint64_t usage_thread_count(const struct buf *pids);

/* The bytes in use on the file system at `path`; 0 if it has gone. */
uint64_t usage_of_file_system(const char *path);

DIR *usage_open_threads(long pid);

/* The number after `label` in the text of a file of /proc or of a cgroup; or -1. */
int64_t usage_number_after(const char *text, const char *label);
