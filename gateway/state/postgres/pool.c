#include "gateway/state/postgres/pool.h"

#include "common/clock.h"
#include "gateway/base/wait.h"

#include <poll.h>
#include <sys/eventfd.h>

/* Whatever the server, the role or the URL would have. */
static const char *const settings[][2] = {
    {"client_encoding", "UTF8"},
    {"standard_conforming_strings", "on"},
    /* A writer that freezes loses its lock before those who wait for it give up. */
    {"idle_in_transaction_session_timeout", "5s"},
    {"lock_timeout", "8s"},
    {"statement_timeout", "10s"},
    /* Claims last as long as a connection: for ever while its machine answers, and else for 25 s. */
    {"idle_session_timeout", "0"},
    {"tcp_keepalives_idle", "10"},
    {"tcp_keepalives_interval", "5"},
    {"tcp_keepalives_count", "3"},
    {"tcp_user_timeout", "25s"},
    /* A plan that was made while a table was empty must still do once it is large. */
    {"enable_seqscan", "off"},
    {"enable_bitmapscan", "off"},
    {"enable_hashjoin", "off"},
    {"enable_mergejoin", "off"},
    {"jit", "off"},
};

static void set_up(struct link *link, const char *schema)
{
    static const char set[] = "SELECT pg_catalog.set_config(?1, ?2, false)";
    link_queue(link, set, SQL_VALUES(SQL_TEXT("search_path"), SQL_TEXT(schema)));
    for (size_t i = 0; i < ARRAY_LEN(settings); i++)
        link_queue(link, set, SQL_VALUES(SQL_TEXT(settings[i][0]), SQL_TEXT(settings[i][1])));
    /* Every other value waits for the disk, and some for standbys too. */
    link_queue_once(link,
                    "SELECT set_config('synchronous_commit', "
                    "replace(current_setting('synchronous_commit'), 'off', 'on'), false)",
                    NULL);
    link_exchange(link);
}

int link_pool_init(struct link_pool *pool, const char *url, const char *schema)
{
    *pool = (struct link_pool){.url = url,
                               .schema = schema,
                               .slots = eventfd(LINK_POOL_MOST, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC),
                               .lock = PTHREAD_MUTEX_INITIALIZER};
    return pool->slots < 0 ? negative_errno() : 0;
}

static struct link *take_idle(struct link_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct link *link = pool->idle_count > 0 ? pool->idle[--pool->idle_count] : NULL;
    pthread_mutex_unlock(&pool->lock);
    return link;
}

static void close_idle(struct link_pool *pool)
{
    for (struct link *link; (link = take_idle(pool));)
        link_close(link);
}

void link_pool_done(struct link_pool *pool)
{
    close_idle(pool);
    close_fd(&pool->slots);
}

int link_pool_take(struct link_pool *pool, struct link **out, struct problem *problem)
{
    uint64_t deadline_ns = clock_deadline_ns(LINK_TURN_MS);
    for (eventfd_t one; eventfd_read(pool->slots, &one) < 0;)
        if (wait_for(pool->slots, POLLIN, -1, deadline_ns) < 0)
            return problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "all of its connections are stuck");
    struct link *link;
    while ((link = take_idle(pool)) && !link_is_reusable(link))
        link_close(link);
    if (!link) {
        if (link_open(pool->url, pool->slots, &link, problem) < 0)
            return PROBLEM;
        set_up(link, pool->schema);
    }
    *out = link;
    return 0;
}

void link_pool_discard(struct link_pool *pool, struct link *link)
{
    const struct link_failure *failure = link_failure(link);
    /* The others lead the same way, and each would cost a request its whole deadline. */
    if (failure->text[0] && !failure->sqlstate[0])
        close_idle(pool);
    link_close(link);
    eventfd_write(pool->slots, 1);
}

void link_pool_give_back(struct link_pool *pool, struct link *link)
{
    if (!link_is_reusable(link)) {
        link_pool_discard(pool, link);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->idle[pool->idle_count++] = link;
    pthread_mutex_unlock(&pool->lock);
    eventfd_write(pool->slots, 1);
}
