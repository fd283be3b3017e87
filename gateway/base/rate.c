/* It remembers each recent turn. A token bucket would let nearly twice the limit into one window, which is
 * what gets a client of a strict API banned. */
#include "gateway/base/rate.h"

#include "common/clock.h"

#include <pthread.h>

struct rate {
    pthread_mutex_t lock;
    struct rate_limit limit;
    size_t oldest;
    uint64_t free_again_ns[]; /* a ring, with a place for each of the requests */
};

struct rate *rate_new(const struct rate_limit *limit)
{
    struct rate *rate = calloc(1, sizeof *rate + limit->requests * sizeof rate->free_again_ns[0]);
    if (rate)
        *rate = (struct rate){.lock = PTHREAD_MUTEX_INITIALIZER, .limit = *limit};
    return rate;
}

void rate_free(struct rate *rate)
{
    free(rate);
}

uint64_t rate_take_turn(struct rate *rate, uint64_t now_ns, uint64_t latest_ns)
{
    if (rate->limit.requests == 0)
        return now_ns;
    pthread_mutex_lock(&rate->lock);
    uint64_t *place = &rate->free_again_ns[rate->oldest], turn_ns = *place > now_ns ? *place : now_ns;
    if (turn_ns <= latest_ns) {
        *place = turn_ns + rate->limit.per_s * NS_PER_SECOND;
        rate->oldest = (rate->oldest + 1) % rate->limit.requests;
    }
    pthread_mutex_unlock(&rate->lock);
    return turn_ns;
}
