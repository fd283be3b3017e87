/* Input: a time or an age. An age never lies ahead, and a time's text parses back to that time. */
#include "gateway/base/timestamp.h"
#include "tests/fuzz/support/fuzz.h"

#define NOW_MS (20000 * MS_PER_DAY)
#define YEAR_10000_MS (2932897 * MS_PER_DAY)

void fuzz_one(struct input *input)
{
    const char *text = input_text(input);
    int64_t ms = 0, again = 0;
    int r = timestamp_parse(text, NOW_MS, &ms);
    REQUIRE(r == 0 || r == -EINVAL);
    if (r < 0)
        return;
    REQUIRE(strchr(text, '-') || ms <= NOW_MS);
    if (ms >= 0 && ms < YEAR_10000_MS)
        REQUIRE(timestamp_parse(timestamp_of(ms).text, NOW_MS, &again) == 0 && again == ms);
}
