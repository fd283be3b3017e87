#include "tests/unit/unit.h"

#include "common/clock.h"
#include "gateway/base/rate.h"

TEST(no_window_has_more_turns_than_the_limit)
{
    struct rate *rate = rate_new(&(struct rate_limit){.requests = 2, .per_s = 10});
    /* Now, the latest that will do, and the turn that comes, in seconds. */
    static const uint64_t steps[][3] = {{1, 1, 1},    {9, 9, 9},    {9, 10, 11}, {10, 99, 11},
                                        {11, 11, 19}, {11, 99, 19}, {50, 50, 50}};
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        assert_int_equal(rate_take_turn(rate, steps[i][0] * NS_PER_SECOND, steps[i][1] * NS_PER_SECOND),
                         steps[i][2] * NS_PER_SECOND);
    rate_free(rate);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_window_has_more_turns_than_the_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
