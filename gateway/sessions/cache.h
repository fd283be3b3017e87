/* What a gateway holds of sessions in memory: their inputs and their evaluators. Any thread may use it. */
#pragma once

#include "gateway/run/bundle.h"
#include "gateway/state/session_store.h"

#include <sys/queue.h>

struct session_memory {
    char id[SESSION_ID_LEN + 1];
    int64_t runs; /* the stored session's count when this was last used */
    struct bundle bundle;
    struct evaluator *evaluator; /* parked, or NULL */
    struct file_list workspace;  /* the stored files that it has been given */
    bool last_files_were_saved;  /* all that the evaluator sent back */
    uint64_t held_bytes;
    bool owes_variables_lost, owes_inputs_lost; /* no reply has said so yet */

    char key[NAME_MAX_LEN + 1];
    bool is_stale;
    int closing_fd; /* while it is taken: an eventfd that the session's closing makes readable */
    TAILQ_ENTRY(session_memory) place;
};

struct session_cache {
    struct backend *backend;
    uint64_t limit_bytes, limit_descriptors;
    pthread_mutex_t lock;
    TAILQ_HEAD(session_memories, session_memory) by_last_use;
};

void session_cache_init(struct session_cache *cache, uint64_t limit_bytes);

/* For the holder of the session's lock. Gives an empty one if there is none; NULL if that can't be made. */
struct session_memory *session_cache_take(struct session_cache *cache, const char *id, const char *key);

/* Past the limits, the key that holds most loses the session that has been idle longest. */
void session_cache_give_back(struct session_cache *cache, struct session_memory *memory);

void session_memory_drop_evaluator(struct session_cache *cache, struct session_memory *memory);

/* Forgets the session, or cancels its run. */
void session_cache_close(struct session_cache *cache, const char *id);

/* Notes those that have gone from the store, or that another process has used since; with NULL, all. They are
 * forgotten in a second step, which can take a while and needs no transaction. A run in one that has gone is
 * cancelled. */
void session_cache_note_stale(struct session_cache *cache, struct transaction *store);
void session_cache_forget_stale(struct session_cache *cache);
