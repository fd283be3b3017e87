/* Holds the files of finished runs in memory, for their callers to download. Any thread may use it. */
#pragma once

#include "gateway/run/files.h"
#include "gateway/state/database.h"

struct file_store;

/* One run's files. They stay valid until released, even if the store lets go of them meanwhile. */
struct stored_run;

/* NULL when memory runs out. */
struct file_store *file_store_new(uint64_t limit_bytes, uint64_t lifetime_ms);
MUST_CHECK int file_store_open(const struct state_place *state, uint64_t limit_bytes, uint64_t lifetime_ms,
                               struct file_store **out, struct problem *problem);
void file_store_free(struct file_store *store);

/* Takes the files out of `files`. To make room, it drops the oldest runs of whichever owner holds most, so
 * that no key can push out the files of one that holds less. */
MUST_CHECK int file_store_put(struct file_store *store, const char *owner, const char *run_id,
                              struct file_set *files);

/* NULL unless that owner's run has that file. Release `*run` when done with it. */
const struct returned_file *file_store_get(struct file_store *store, const char *owner, const char *run_id,
                                           const char *name, struct stored_run **run);
const struct file_set *file_store_files(const struct stored_run *run);
void file_store_release(void *stored_run);

/* Frees what has outlived its time. */
void file_store_expire(struct file_store *store);
