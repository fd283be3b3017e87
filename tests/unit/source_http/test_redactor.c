#include "gateway/sources/http/redactor.h"

#include "tests/unit/unit.h"

#include <string.h>

enum {
    ROUNDS = 3000,
    LIMIT = 1 << 20
};

enum spelling {
    RAW,
    JSON,
    PERCENT,
    SPELLING_COUNT
};

/* Feeds `text` in chunks of 1 to `chunk_max` bytes, and gives the count of redactions. */
static uint64_t redact(const char *const *secrets, size_t count, const struct buf *text, size_t chunk_max,
                       uint64_t *seed, struct buf *out)
{
    AUTO(redactor_free) struct redactor redactor;
    redactor_init(&redactor, secrets, count);
    for (size_t done = 0, len; done < text->len; done += len) {
        len = 1 + unit_random(seed) % chunk_max;
        if (len > text->len - done)
            len = text->len - done;
        assert_int_equal(redactor_feed(&redactor, text->data + done, len, out), 0);
    }
    assert_int_equal(redactor_finish(&redactor, out), 0);
    return redactor.count;
}

static void assert_same(const struct buf *left, const struct buf *right)
{
    assert_int_equal(left->len, right->len);
    assert_memory_equal(buf_text(left), buf_text(right), left->len);
}

static void assert_redacts(const char *secret, const char *other_secret, const char *text,
                           const char *expected)
{
    const char *const secrets[] = {secret, other_secret};
    uint64_t seed = 1;
    AUTO_BUF struct buf input = buf_with_limit(LIMIT), out = buf_with_limit(LIMIT);
    buf_append_text(&input, text);
    redact(secrets, (secret != NULL) + (other_secret != NULL), &input, 1, &seed, &out);
    assert_string_equal(buf_text(&out), expected);
}

TEST(each_spelling_is_redacted)
{
    assert_redacts("a/b+c=", NULL, "<a/b+c=> plain", "<[redacted]> plain");
    assert_redacts("a/b+c=", NULL, "\"a\\/b\\u002Bc\\u003d\"", "\"[redacted]\"");
    assert_redacts("a/b+c=", NULL, "?t=a%2Fb%2bc%3D&u=a\\/b%2Bc%3D", "?t=[redacted]&u=[redacted]");
    assert_redacts("two words", NULL, "two+words two%20words", "[redacted] [redacted]");
    assert_redacts("é😀", NULL, "é😀 \\u00e9\\ud83d\\ude00 %C3%A9%F0%9F%98%80",
                   "[redacted] [redacted] [redacted]");
    assert_redacts("%41\\\"", NULL, "%41\\\" %41\\\\\\\" %2541%5C%22", "[redacted] [redacted] [redacted]");
}

TEST(near_matches_stay_and_hide_no_secret)
{
    assert_redacts("aab", NULL, "aaab aaaab aa", "a[redacted] aa[redacted] aa");
    assert_redacts("token", NULL, "toke Token %7 \\u007 %%74oken tok",
                   "toke Token %7 \\u007 %[redacted] tok");
    assert_redacts("key", "key-two", "key-two key-tw key", "[redacted] [redacted]-tw [redacted]");
    assert_redacts(NULL, NULL, "plain \\u0041 %41", "plain \\u0041 %41");
}

static void append_random(struct buf *out, const char *alphabet, size_t len, uint64_t *seed)
{
    while (len-- > 0)
        buf_append_byte(out, alphabet[unit_random(seed) % strlen(alphabet)]);
}

/* Encoders differ in what they escape, so each byte that may stay does so at random. */
static void append_spelt(struct buf *out, const char *secret, enum spelling spelling, uint64_t *seed)
{
    for (; *secret; secret++) {
        bool heads = unit_random(seed) % 2, upper = unit_random(seed) % 2;
        if (spelling == JSON && heads)
            buf_printf(out, upper ? "\\u%04X" : "\\u%04x", *secret);
        else if (spelling == JSON && (strchr("\"\\", *secret) || (*secret == '/' && upper)))
            buf_printf(out, "\\%c", *secret);
        else if (spelling == PERCENT && (heads || *secret == '%'))
            buf_printf(out, upper ? "%%%02X" : "%%%02x", *secret);
        else
            buf_append_byte(out, *secret);
    }
}

/* ASCII to UTF-16 or UTF-32, with each character at `place` in its unit. */
static void widen(struct buf *text, size_t width, size_t place)
{
    AUTO_BUF struct buf narrow = buf_move(text);
    for (size_t i = 0; i < narrow.len * width; i++)
        buf_append_byte(text, i % width == place ? narrow.data[i / width] : '\0');
}

static void check_random_reply(uint64_t *seed)
{
    /* The filler never holds the secret's last letter, so the expected text is known. */
    static const char alphabet[] = "abu0256/+%\\\"";
    AUTO_BUF struct buf secret = buf_with_limit(LIMIT), text = buf_with_limit(LIMIT);
    AUTO_BUF struct buf expected = buf_with_limit(LIMIT), out = buf_with_limit(LIMIT);
    buf_append_byte(&secret, 'S');
    append_random(&secret, alphabet, unit_random(seed) % 20, seed);
    buf_append_byte(&secret, 'Z');

    uint64_t planted = unit_random(seed) % 5;
    for (uint64_t i = 0; i <= planted; i++) {
        size_t filler_start = text.len;
        append_random(&text, alphabet, unit_random(seed) % 12, seed);
        buf_append(&text, secret.data, unit_random(seed) % secret.len);
        buf_append(&expected, buf_text(&text) + filler_start, text.len - filler_start);
        if (i == planted)
            break;
        append_spelt(&text, secret.data, unit_random(seed) % SPELLING_COUNT, seed);
        buf_append_text(&expected, REDACTOR_MARK);
    }
    size_t width = 1U << unit_random(seed) % 3, place = unit_random(seed) % 2 ? width - 1 : 0;
    widen(&text, width, place);
    widen(&expected, width, place);

    const char *const secrets[] = {secret.data};
    assert_int_equal(redact(secrets, 1, &text, 1 + unit_random(seed) % 64, seed, &out), planted);
    assert_same(&out, &expected);
}

TEST(planted_secrets_go_and_all_else_stays_however_the_reply_is_cut)
{
    uint64_t seed = 0x5eed;
    for (unsigned round = 0; round < ROUNDS; round++)
        check_random_reply(&seed);
}

TEST(chunks_make_no_difference_to_text_that_is_full_of_near_matches)
{
    const char *const secrets[] = {"1%", "1%\\3", "\\"};
    static const char alphabet[] = "11%%3\\u025\0"; /* with two NULs */
    uint64_t seed = 0xc0ffee;
    for (unsigned round = 0; round < ROUNDS; round++) {
        AUTO_BUF struct buf text = buf_with_limit(LIMIT), whole = buf_with_limit(LIMIT),
                            cut = buf_with_limit(LIMIT);
        for (size_t len = unit_random(&seed) % 80; len > 0; len--)
            buf_append_byte(&text, alphabet[unit_random(&seed) % sizeof alphabet]);
        uint64_t count = redact(secrets, ARRAY_LEN(secrets), &text, SIZE_MAX, &seed, &whole);
        assert_int_equal(redact(secrets, ARRAY_LEN(secrets), &text, 3, &seed, &cut), count);
        assert_same(&cut, &whole);
        assert_null(memmem(buf_text(&cut), cut.len, "1%", 2));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_spelling_is_redacted),
        cmocka_unit_test(near_matches_stay_and_hide_no_secret),
        cmocka_unit_test(planted_secrets_go_and_all_else_stays_however_the_reply_is_cut),
        cmocka_unit_test(chunks_make_no_difference_to_text_that_is_full_of_near_matches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
