#include "evaluator/supervisor/fingerprint.h"

#include "common/scope.h"

#include <string.h>

/* Every step can be undone, so a change to a single word always shows. The factors are odd: the fractions of
 * the golden ratio and of the root of 3. */
static uint64_t stir(uint64_t word)
{
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15;
    word = (word ^ word >> 29) * 0xBB67AE8584CAA73B;
    return word ^ word >> 32;
}

static struct fingerprint with_block(struct fingerprint fingerprint, const void *block)
{
    uint64_t words[ARRAY_LEN(fingerprint.lanes)];
    memcpy(words, block, sizeof words);
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        fingerprint.lanes[i] = stir(fingerprint.lanes[i] + words[i] + 1);
    return fingerprint;
}

void fingerprint_add(struct fingerprint *fingerprint, const void *data, size_t len)
{
    char last[sizeof fingerprint->lanes] = {0};
    struct fingerprint sum = with_block(*fingerprint, (uint64_t[ARRAY_LEN(sum.lanes)]){len});
    size_t at = 0;
    for (; len - at >= sizeof last; at += sizeof last)
        sum = with_block(sum, (const char *)data + at);
    if (at < len)
        memcpy(last, (const char *)data + at, len - at);
    *fingerprint = with_block(sum, last);
}
