#include "gateway/sessions/cache.h"

#include "gateway/base/wait.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

enum {
    DESCRIPTORS_OF_AN_EVALUATOR = 5,
    /* Room for a million sessions, each of which holds a descriptor. */
    LIST_MAX_BYTES = 64 * MEGABYTE
};

enum resource {
    RESOURCE_BYTES,
    RESOURCE_DESCRIPTORS,
    RESOURCE_EVALUATORS,
    RESOURCE_COUNT
};

void session_cache_init(struct session_cache *cache, uint64_t limit_bytes)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    *cache = (struct session_cache){.limit_bytes = limit_bytes,
                                    .limit_descriptors = descriptors.rlim_cur / 2,
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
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
    memory->last_files_were_saved = false;
    bundle_forget_evaluator(&memory->bundle);
    file_list_free(&memory->workspace);
}

static void set_aside(struct session_cache *cache, struct session_memory *memory,
                      struct session_memories *aside)
{
    TAILQ_REMOVE(&cache->by_last_use, memory, place);
    TAILQ_INSERT_TAIL(aside, memory, place);
}

/* Frees the sessions after it has released the lock, since ending an evaluator can take a while. */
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

struct session_memory *session_cache_take(struct session_cache *cache, const char *id, const char *key)
{
    AUTO_CLOSE int closing_fd = eventfd(0, EFD_CLOEXEC);
    if (closing_fd < 0)
        return NULL;
    pthread_mutex_lock(&cache->lock);
    struct session_memory *memory = find(cache, id);
    if (!memory && (memory = calloc(1, sizeof *memory))) {
        snprintf(memory->id, sizeof memory->id, "%s", id);
        snprintf(memory->key, sizeof memory->key, "%s", key);
        TAILQ_INSERT_TAIL(&cache->by_last_use, memory, place);
    }
    if (memory) {
        memory->closing_fd = move_fd(&closing_fd);
        memory->is_stale = false;
    }
    pthread_mutex_unlock(&cache->lock);
    return memory;
}

static uint64_t use_of(const struct session_memory *memory, enum resource resource)
{
    if (!is_idle(memory))
        return 0;
    uint64_t evaluators = memory->evaluator != NULL;
    if (resource == RESOURCE_DESCRIPTORS)
        return memory->bundle.input_count + evaluators * DESCRIPTORS_OF_AN_EVALUATOR;
    return resource == RESOURCE_BYTES ? memory->held_bytes : evaluators;
}

/* How much of a resource one key's idle sessions use; with a NULL key, all of them. */
static uint64_t total_use(struct session_cache *cache, enum resource resource, const char *key)
{
    uint64_t total = 0;
    for (struct session_memory *each = TAILQ_FIRST(&cache->by_last_use); each; each = TAILQ_NEXT(each, place))
        total += !key || strcmp(each->key, key) == 0 ? use_of(each, resource) : 0;
    return total;
}

static struct session_memory *choose_victim(struct session_cache *cache, enum resource resource)
{
    struct session_memory *victim = NULL;
    uint64_t most = 0;
    for (struct session_memory *each = TAILQ_FIRST(&cache->by_last_use); each;
         each = TAILQ_NEXT(each, place)) {
        bool is_candidate = use_of(each, resource) > 0 && !(victim && strcmp(victim->key, each->key) == 0);
        uint64_t of_key = is_candidate ? total_use(cache, resource, each->key) : 0;
        victim = of_key > most ? each : victim;
        most = of_key > most ? of_key : most;
    }
    return victim;
}

void session_cache_give_back(struct session_cache *cache, struct session_memory *memory)
{
    struct session_memories aside = TAILQ_HEAD_INITIALIZER(aside);
    const uint64_t limits[RESOURCE_COUNT] = {cache->limit_bytes, cache->limit_descriptors,
                                             backend_most_kept(cache->backend)};
    pthread_mutex_lock(&cache->lock);
    bool is_worth_keeping =
        !wait_is_cancelled(memory->closing_fd) && (memory->evaluator || memory->bundle.input_count > 0);
    close_fd(&memory->closing_fd);
    TAILQ_REMOVE(&cache->by_last_use, memory, place);
    TAILQ_INSERT_TAIL(&cache->by_last_use, memory, place);
    if (!is_worth_keeping)
        set_aside(cache, memory, &aside);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        while (total_use(cache, resource, NULL) > limits[resource] &&
               (memory = choose_victim(cache, resource)))
            set_aside(cache, memory, &aside);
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

/* A session that is in use is listed with -1 runs, since its run may be changing the count. */
static void list_runs(struct session_cache *cache, struct buf *out)
{
    pthread_mutex_lock(&cache->lock);
    for (struct session_memory *each = TAILQ_FIRST(&cache->by_last_use); each;
         each = TAILQ_NEXT(each, place)) {
        struct session_runs listed = {.known = is_idle(each) ? each->runs : -1, .stored = -1};
        memcpy(listed.id, each->id, sizeof listed.id);
        buf_append(out, &listed, sizeof listed);
    }
    pthread_mutex_unlock(&cache->lock);
}

void session_cache_note_stale(struct session_cache *cache, struct transaction *store)
{
    /* The store is asked about a copy of the list, so that no request waits for the cache while the store
     * answers. */
    AUTO_BUF struct buf list = buf_with_limit(LIST_MAX_BYTES);
    list_runs(cache, &list);
    struct session_runs *sessions = (struct session_runs *)(void *)list.data;
    size_t count = list.len / sizeof *sessions;
    if (store)
        session_store_count_runs(store, sessions, count);
    if (store && store->failure[0])
        return;
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < count; i++) {
        const struct session_runs *listed = &sessions[i];
        bool has_gone = listed->stored < 0;
        struct session_memory *memory =
            has_gone || listed->stored != listed->known ? find(cache, listed->id) : NULL;
        if (memory && is_idle(memory))
            memory->is_stale = has_gone || memory->runs == listed->known;
        else if (memory && has_gone)
            eventfd_write(memory->closing_fd, 1);
    }
    pthread_mutex_unlock(&cache->lock);
}

void session_cache_forget_stale(struct session_cache *cache)
{
    struct session_memories aside = TAILQ_HEAD_INITIALIZER(aside);
    pthread_mutex_lock(&cache->lock);
    for (struct session_memory *each = TAILQ_FIRST(&cache->by_last_use), *next; each; each = next) {
        next = TAILQ_NEXT(each, place);
        if (each->is_stale)
            set_aside(cache, each, &aside);
    }
    unlock_and_forget(cache, &aside);
}
