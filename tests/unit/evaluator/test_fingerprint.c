#include "tests/unit/unit.h"

#include "evaluator/supervisor/fingerprint.h"

#include <stdbool.h>
#include <string.h>

static struct fingerprint of(const unsigned char *data, size_t len)
{
    struct fingerprint fingerprint = {0};
    fingerprint_add(&fingerprint, data, len);
    return fingerprint;
}

static bool is_same(struct fingerprint left, struct fingerprint right)
{
    return memcmp(&left, &right, sizeof left) == 0;
}

TEST(any_one_or_two_bits_and_any_length_show)
{
    unsigned char data[75] = {0};
    const struct fingerprint before = of(data, sizeof data);
    for (size_t first = 0; first < 8 * sizeof data; first++) {
        data[first / 8] ^= 1 << first % 8;
        assert_false(is_same(before, of(data, sizeof data)));
        for (size_t second = 0; second < first; second++) {
            data[second / 8] ^= 1 << second % 8;
            assert_false(is_same(before, of(data, sizeof data)));
            data[second / 8] ^= 1 << second % 8;
        }
        data[first / 8] ^= 1 << first % 8;
    }
    for (size_t len = 0; len <= sizeof data; len++)
        assert_int_equal(is_same(before, of(data, len)), len == sizeof data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_one_or_two_bits_and_any_length_show)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
