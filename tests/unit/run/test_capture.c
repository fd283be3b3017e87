#include "tests/unit/unit.h"

#include "common/utf8.h"
#include "gateway/run/capture.h"

#include <string.h>

static void fill_with_characters(struct buf *text, size_t count, uint64_t *seed)
{
    static const char *const characters[] = {"a", "\xC3\xA9", "\xE2\x82\xAC", "\xF0\x9F\x8C\x8A"};
    for (size_t i = 0; i < count; i++)
        buf_append_text(text, characters[unit_random(seed) % ARRAY_LEN(characters)]);
}

static void check_one(uint64_t *seed)
{
    AUTO_BUF struct buf sent = buf_with_limit(MEGABYTE);
    AUTO_BUF struct buf kept = buf_with_limit(MEGABYTE);
    size_t limit = unit_random(seed) % 60;
    struct capture capture = capture_with_limit(limit);
    fill_with_characters(&sent, 1 + unit_random(seed) % 80, seed);
    for (size_t at = 0, len; at < sent.len; at += len) {
        len = 1 + unit_random(seed) % (sent.len - at);
        assert_int_equal(capture_add(&capture, sent.data + at, len), 0);
        assert_true(capture.kept.len <= 2 * limit);
    }
    assert_int_equal(capture_text(&capture, &kept), 0);
    assert_int_equal(capture_is_cut(&capture), sent.len > limit);
    capture_free(&capture);
    if (sent.len <= limit) {
        assert_string_equal(kept.data, sent.data);
        return;
    }

    const char *marker = strchr(kept.data, '\n'), *tail = strrchr(kept.data, '\n') + 1;
    size_t head_len = (size_t)(marker - kept.data), tail_len = strlen(tail);
    assert_true(utf8_is_valid(kept.data, kept.len));
    assert_true(head_len + tail_len <= limit && head_len + tail_len + 6 >= limit);
    assert_memory_equal(kept.data, sent.data, head_len);
    assert_string_equal(tail, sent.data + sent.len - tail_len);
    assert_int_equal(strtoull(marker + strlen("\n[... "), NULL, 10), sent.len - head_len - tail_len);
}

TEST(both_ends_are_kept_whole_however_the_output_arrives)
{
    uint64_t seed = 20261;
    for (int i = 0; i < 5000; i++)
        check_one(&seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_ends_are_kept_whole_however_the_output_arrives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
