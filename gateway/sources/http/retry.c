#include "gateway/sources/http/retry.h"

#include "gateway/base/timestamp.h"

#include <curl/curl.h>
#include <string.h>

enum {
    FIRST_BACKOFF_MS = 100,
    LONGEST_BACKOFF_MS = 10000,
    /* Past any deadline, and far from an overflow. */
    LONGEST_RETRY_AFTER_S = 7 * 86400
};

bool retry_suits_status(long status)
{
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

static int64_t seconds_until(const char *then_text, const char *now_text, int64_t now_ms)
{
    int64_t then = curl_getdate(then_text, NULL), now = now_text ? curl_getdate(now_text, NULL) : -1;
    return then < 0 ? 0 : then - (now < 0 ? now_ms / MS_PER_SECOND : now);
}

uint64_t retry_after_ms(const char *retry_after, const char *date, int64_t now_ms)
{
    if (!retry_after)
        return 0;
    bool is_number = retry_after[strspn(retry_after, "0123456789.")] == '\0';
    double seconds = is_number ? strtod(retry_after, NULL) : (double)seconds_until(retry_after, date, now_ms);
    if (seconds > LONGEST_RETRY_AFTER_S)
        seconds = LONGEST_RETRY_AFTER_S;
    return seconds > 0 ? (uint64_t)(seconds * MS_PER_SECOND) : 0;
}

uint64_t retry_backoff_ms(unsigned earlier_retries, uint64_t random)
{
    uint64_t most = FIRST_BACKOFF_MS;
    while (earlier_retries-- > 0)
        most = most * 2 < LONGEST_BACKOFF_MS ? most * 2 : LONGEST_BACKOFF_MS;
    return most - random % (most / 2);
}
