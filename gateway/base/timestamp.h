/* The time of day, for records and expiry: milliseconds since 1970, and their text in UTC. */
#pragma once

#include "common/scope.h"

#include <stdint.h>

#define MS_PER_SECOND 1000LL
#define MS_PER_DAY (86400 * MS_PER_SECOND)

/* "2026-01-31T23:59:59.999Z". Two of them compare as their times do. */
struct timestamp {
    char text[48];
};

int64_t timestamp_now_ms(void);
struct timestamp timestamp_of(int64_t ms);

/* Takes a date, a date and a time (in UTC unless it has an offset), or an age such as 90s, 15m, 12h or 7d.
 * -EINVAL for anything else. */
MUST_CHECK int timestamp_parse(const char *text, int64_t now_ms, int64_t *out_ms);
