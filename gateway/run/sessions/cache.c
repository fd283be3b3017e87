#include "gateway/run/sessions/cache.h"

#include "gateway/base/wait.h"

#include <stdio.h>
#include <sys/eventfd.h>

void session_cache_init(struct session_cache *cache, uint64_t limit_bytes)
{
    *cache = (struct session_cache){.limit_bytes = limit_bytes, .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&cache->by_last_use);
}

static bool is_idle(const struct session_memory *memory)
{
    return memory->closing_fd < 0;
}

static struct session_memory *find(struct session_cache *cache, const char *id)
{
    struct session_memory *memory = TAILQ_FIRST(&cache->by_last_use);
    while (memory && strcmp(memory->id, id) != 0)
        memory = TAILQ_NEXT(memory, place);
    return memory;
}

void session_memory_drop_evaluator(struct session_cache *cache, struct session_memory *memory)
{
    if (memory->evaluator)
        backend_discard(cache->backend, memory->evaluator);
    memory->evaluator = NULL;
    bundle_forget_evaluator(&memory->bundle);
    file_list_free(&memory->workspace);
}

static void set_aside(struct session_cache *cache, struct session_memory *memory,
                      struct session_memories *aside)
{
    TAILQ_REMOVE(&cache->by_last_use, memory, place);
    TAILQ_INSERT_TAIL(aside, memory, place);
}

/* Outside the lock, since ending an evaluator can take a while. */
static void unlock_and_forget(struct session_cache *cache, struct session_memories *aside)
{
    pthread_mutex_unlock(&cache->lock);
    for (struct session_memory *memory = TAILQ_FIRST(aside), *next; memory; memory = next) {
        next = TAILQ_NEXT(memory, place);
        session_memory_drop_evaluator(cache, memory);
        bundle_free(&memory->bundle);
        free(memory);
    }
}

struct session_memory *session_cache_take(struct session_cache *cache, const char *id)
{
    AUTO_CLOSE int closing_fd = eventfd(0, EFD_CLOEXEC);
    if (closing_fd < 0)
        return NULL;
    pthread_mutex_lock(&cache->lock);
    struct session_memory *memory = find(cache, id);
    if (!memory && (memory = calloc(1, sizeof *memory))) {
        snprintf(memory->id, sizeof memory->id, "%s", id);
        TAILQ_INSERT_TAIL(&cache->by_last_use, memory, place);
    }
    if (memory)
        memory->closing_fd = move_fd(&closing_fd);
    pthread_mutex_unlock(&cache->lock);
    return memory;
}

void session_cache_give_back(struct session_cache *cache, struct session_memory *memory)
{
    struct session_memories aside = TAILQ_HEAD_INITIALIZER(aside);
    uint64_t evaluators_left = backend_most_kept(cache->backend), bytes = 0;
    pthread_mutex_lock(&cache->lock);
    bool is_worth_keeping =
        !wait_is_cancelled(memory->closing_fd) && (memory->evaluator || memory->bundle.input_count > 0);
    close_fd(&memory->closing_fd);
    set_aside(cache, memory, &aside);
    if (is_worth_keeping) {
        TAILQ_REMOVE(&aside, memory, place);
        TAILQ_INSERT_TAIL(&cache->by_last_use, memory, place);
    }
    for (struct session_memory *each = TAILQ_LAST(&cache->by_last_use, session_memories), *older; each;
         each = older) {
        older = TAILQ_PREV(each, session_memories, place);
        if (!is_idle(each))
            continue;
        if (bytes + each->held_bytes > cache->limit_bytes || (each->evaluator && evaluators_left == 0)) {
            set_aside(cache, each, &aside);
            continue;
        }
        bytes += each->held_bytes;
        evaluators_left -= each->evaluator != NULL;
    }
    unlock_and_forget(cache, &aside);
}

void session_cache_close(struct session_cache *cache, const char *id)
{
    struct session_memories aside = TAILQ_HEAD_INITIALIZER(aside);
    pthread_mutex_lock(&cache->lock);
    struct session_memory *memory = find(cache, id);
    if (memory && is_idle(memory))
        set_aside(cache, memory, &aside);
    else if (memory)
        eventfd_write(memory->closing_fd, 1);
    unlock_and_forget(cache, &aside);
}

void session_cache_sweep(struct session_cache *cache, struct transaction *store)
{
    struct session_memories aside = TAILQ_HEAD_INITIALIZER(aside);
    pthread_mutex_lock(&cache->lock);
    for (struct session_memory *each = TAILQ_FIRST(&cache->by_last_use), *next; each; each = next) {
        next = TAILQ_NEXT(each, place);
        if (is_idle(each) &&
            (!store || (session_store_runs(store, each->id) != each->runs && !store->failure[0])))
            set_aside(cache, each, &aside);
    }
    unlock_and_forget(cache, &aside);
}
