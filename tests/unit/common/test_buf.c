#include "tests/unit/unit.h"

#include "common/buf.h"

#include <string.h>

TEST(the_limit_itself_fits_and_one_more_byte_does_not)
{
    AUTO_BUF struct buf buf = buf_with_limit(5);
    assert_string_equal(buf_text(&buf), "");
    assert_int_equal(buf_printf(&buf, "%d", 12345), 0);
    assert_int_equal(buf_append_byte(&buf, '6'), -EMSGSIZE);
    assert_string_equal(buf_text(&buf), "12345");
}

TEST(a_counted_nul_needs_room_too)
{
    AUTO_BUF struct buf buf = buf_with_limit(7);
    assert_int_equal(buf_append_with_nul(&buf, NULL, 0), 0);
    assert_int_equal(buf_append_with_nul(&buf, "ab", 2), 0);
    assert_int_equal(buf_append_with_nul(&buf, "cd", 2), 0);
    assert_memory_equal(buf.data, "\0ab\0cd\0", 8);
    buf_truncate(&buf, 4);
    assert_int_equal(buf_append_with_nul(&buf, "cde", 3), -EMSGSIZE);
}

TEST(a_failure_sticks_until_the_buffer_is_freed)
{
    AUTO_BUF struct buf buf = buf_with_limit(3);
    assert_int_equal(buf_append_text(&buf, "long"), -EMSGSIZE);
    assert_int_equal(buf_append_text(&buf, "a"), -EMSGSIZE);
    buf_free(&buf);
    assert_int_equal(buf_append_text(&buf, "a"), 0);
}

TEST(a_size_that_would_overflow_is_refused)
{
    AUTO_BUF struct buf buf = buf_with_limit(SIZE_MAX);
    assert_int_equal(buf_append_byte(&buf, 'a'), 0);
    assert_int_equal(buf_reserve(&buf, SIZE_MAX - 1), -EMSGSIZE);
}

TEST(a_move_leaves_an_empty_buffer_with_the_same_limit)
{
    AUTO_BUF struct buf from = buf_with_limit(4);
    buf_append_text(&from, "abcd");
    AUTO_BUF struct buf to = buf_move(&from);
    assert_string_equal(buf_text(&to), "abcd");
    assert_int_equal(from.len, 0);
    assert_int_equal(from.limit, 4);
}

struct model {
    char bytes[1000];
    size_t len;
};

static void append_to_both(struct buf *buf, struct model *model, size_t len, uint64_t *seed)
{
    len %= sizeof model->bytes - model->len + 1;
    for (size_t i = 0; i < len; i++)
        model->bytes[model->len + i] = (char)unit_random(seed);
    assert_int_equal(buf_append(buf, model->bytes + model->len, len), 0);
    model->len += len;
}

TEST(any_series_of_edits_agrees_with_a_plain_array)
{
    uint64_t seed = 11;
    struct model model = {0};
    AUTO_BUF struct buf buf = buf_with_limit(sizeof model.bytes);
    for (int round = 0; round < 5000; round++) {
        size_t amount = unit_random(&seed) % 700, kept = amount < model.len ? amount : model.len;
        switch (unit_random(&seed) % 4) {
        case 0:
            buf_truncate(&buf, amount);
            model.len = kept;
            break;
        case 1:
            buf_drop_front(&buf, amount);
            model.len -= kept;
            memmove(model.bytes, model.bytes + kept, model.len);
            break;
        default:
            append_to_both(&buf, &model, amount, &seed);
        }
        assert_int_equal(buf.len, model.len);
        assert_memory_equal(buf_text(&buf), model.bytes, model.len);
        assert_int_equal(buf_text(&buf)[buf.len], '\0');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_limit_itself_fits_and_one_more_byte_does_not),
        cmocka_unit_test(a_counted_nul_needs_room_too),
        cmocka_unit_test(a_failure_sticks_until_the_buffer_is_freed),
        cmocka_unit_test(a_size_that_would_overflow_is_refused),
        cmocka_unit_test(a_move_leaves_an_empty_buffer_with_the_same_limit),
        cmocka_unit_test(any_series_of_edits_agrees_with_a_plain_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
