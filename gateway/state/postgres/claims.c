#include "gateway/state/postgres/claims.h"

#include "common/clock.h"

void claims_init(struct claims *claims, struct link_pool *pool)
{
    *claims = (struct claims){.pool = pool,
                              .turn = PTHREAD_MUTEX_INITIALIZER,
                              .held_lock = PTHREAD_MUTEX_INITIALIZER,
                              .held = buf_with_limit(SIZE_MAX)};
}

void claims_done(struct claims *claims)
{
    link_close(claims->link);
    buf_free(&claims->held);
}

static size_t find_held(const struct buf *held, int64_t number)
{
    size_t at = 0;
    while (at < held->len && memcmp(held->data + at, &number, sizeof number) != 0)
        at += sizeof number;
    return at;
}

static int note_held(struct claims *claims, int64_t number)
{
    struct buf *held = &claims->held;
    pthread_mutex_lock(&claims->held_lock);
    int r = find_held(held, number) < held->len ? -EAGAIN : buf_append(held, &number, sizeof number);
    held->error = 0;
    pthread_mutex_unlock(&claims->held_lock);
    return r;
}

static void note_free(struct claims *claims, int64_t number)
{
    struct buf *held = &claims->held;
    pthread_mutex_lock(&claims->held_lock);
    size_t last = held->len - sizeof number;
    memmove(held->data + find_held(held, number), held->data + last, sizeof number);
    buf_truncate(held, last);
    pthread_mutex_unlock(&claims->held_lock);
}

static void drop_link_if_lost(struct claims *claims)
{
    if (!claims->link || link_is_reusable(claims->link))
        return;
    /* Closed here, so that it can't go back to the pool with locks on it. */
    link_pool_discard(claims->pool, claims->link);
    claims->link = NULL;
    claims->generation = (claims->generation + 1) % INT_MAX;
}

static int lock_on_server(struct claims *claims, struct database_claim *claim, struct problem *problem)
{
    drop_link_if_lost(claims);
    if (!claims->link && link_pool_take(claims->pool, &claims->link, problem) < 0)
        return PROBLEM;
    claim->handle = claims->generation;
    link_queue(claims->link, "SELECT 1 WHERE pg_try_advisory_lock(?1)",
               SQL_VALUES(SQL_INTEGER(claim->number)));
    int r = link_exchange(claims->link) > 0 ? 0 : -EAGAIN;
    if (link_failure(claims->link)->text[0])
        r = problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "%s", link_failure(claims->link)->text);
    drop_link_if_lost(claims);
    return r;
}

int claims_take(struct claims *claims, struct database_claim *claim, struct problem *problem)
{
    int r = note_held(claims, claim->number);
    if (r < 0)
        return r == -EAGAIN ? r : problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "%s", strerror(-r));
    struct timespec deadline = clock_timespec(clock_deadline_ns(LINK_TURN_MS));
    if (pthread_mutex_clocklock(&claims->turn, CLOCK_MONOTONIC, &deadline) == 0) {
        r = lock_on_server(claims, claim, problem);
        pthread_mutex_unlock(&claims->turn);
    } else {
        r = problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE, "earlier requests for locks are stuck");
    }
    if (r < 0)
        note_free(claims, claim->number);
    return r;
}

void claims_release(struct claims *claims, const struct database_claim *claim)
{
    /* Giving up would leave the lock on the server. Once its link is lost there is nothing to wait for. */
    while (claim->handle == claims->generation) {
        struct timespec deadline = clock_timespec(clock_deadline_ns(100));
        if (pthread_mutex_clocklock(&claims->turn, CLOCK_MONOTONIC, &deadline) != 0)
            continue;
        if (claim->handle == claims->generation) {
            link_queue(claims->link, "SELECT pg_advisory_unlock(?1)", SQL_VALUES(SQL_INTEGER(claim->number)));
            link_exchange(claims->link);
            drop_link_if_lost(claims);
        }
        pthread_mutex_unlock(&claims->turn);
        break;
    }
    note_free(claims, claim->number);
}
