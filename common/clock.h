/* Monotonic time and deadlines, in nanoseconds. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL

static inline uint64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_deadline_ns(uint64_t from_now_ms)
{
    return clock_now_ns() + from_now_ms * NS_PER_MS;
}

/* A timeout for poll: rounded up, and 0 only once the deadline has passed. */
static inline int clock_ms_until(uint64_t deadline_ns)
{
    uint64_t now = clock_now_ns();
    uint64_t left_ms = now >= deadline_ns ? 0 : (deadline_ns - now - 1) / NS_PER_MS + 1;
    return left_ms > INT_MAX ? INT_MAX : (int)left_ms;
}

static inline struct timespec clock_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_SECOND), .tv_nsec = (long)(ns % NS_PER_SECOND)};
}
