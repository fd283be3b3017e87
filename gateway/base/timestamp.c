#include "gateway/base/timestamp.h"

#include "common/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

int64_t timestamp_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * MS_PER_SECOND + now.tv_nsec / (long)NS_PER_MS;
}

struct timestamp timestamp_of(int64_t ms)
{
    struct timestamp out;
    struct tm parts;
    ms = ms < 0 ? 0 : ms;
    time_t seconds = (time_t)(ms / MS_PER_SECOND);
    size_t len = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    snprintf(out.text + len, sizeof out.text - len, ".%03dZ", (int)(ms % MS_PER_SECOND));
    return out;
}

static int parse_age(const char *text, int64_t *out_ms)
{
    static const char units[] = "smhd";
    static const int64_t unit_seconds[] = {1, 60, 3600, 86400};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;
    if (digits == 0 || digits > 9 || !unit || text[digits + 1])
        return -EINVAL;
    *out_ms = strtoll(text, NULL, 10) * unit_seconds[unit - units] * MS_PER_SECOND;
    return 0;
}

static const char *parse_time_of_day(const char *text, struct tm *parts, int64_t *ms)
{
    const char *rest = strptime(text, "%H:%M", parts);
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", parts);
    if (rest && *rest == '.')
        for (int64_t worth = 100; isdigit((unsigned char)*++rest); worth /= 10)
            *ms += worth * (*rest - '0');
    return rest && *rest ? strptime(rest, "%z", parts) : rest;
}

int timestamp_parse(const char *text, int64_t now_ms, int64_t *out_ms)
{
    int64_t ms = 0;
    if (parse_age(text, &ms) == 0) {
        *out_ms = now_ms - ms;
        return 0;
    }
    struct tm parts = {0};
    const char *rest = strspn(text, "0123456789") == 4 ? strptime(text, "%Y-%m-%d", &parts) : NULL;
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = parse_time_of_day(rest + 1, &parts, &ms);
    long offset_seconds = parts.tm_gmtoff;
    int day = parts.tm_mday;
    time_t seconds = timegm(&parts);
    /* timegm turns the 31st of June into the 1st of July. */
    if (!rest || *rest || parts.tm_mday != day)
        return -EINVAL;
    *out_ms = (seconds - offset_seconds) * MS_PER_SECOND + ms;
    return 0;
}
