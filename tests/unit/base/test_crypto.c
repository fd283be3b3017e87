#include "tests/unit/unit.h"

#include "gateway/base/crypto.h"

#include <string.h>

TEST(sha256_matches_the_standard_in_one_piece_or_several)
{
    struct sha256_hex whole, in_pieces;
    assert_int_equal(sha256_of("abc", 3, &whole), 0);
    assert_string_equal(whole.text, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    struct sha256 *hash = sha256_new();
    assert_true(sha256_add(hash, "a", 1) == 0 && sha256_add(hash, "bc", 2) == 0);
    assert_int_equal(sha256_finish(hash, &in_pieces), 0);
    sha256_free(hash);
    assert_true(sha256_equal(&whole, &in_pieces));
    in_pieces.text[63] = '0';
    assert_false(sha256_equal(&whole, &in_pieces));
}

TEST(random_names_fill_their_room_and_differ)
{
    char first[34], second[34], too_long[130];
    assert_true(crypto_random_hex(first, sizeof first) == 0 && crypto_random_hex(second, sizeof second) == 0);
    assert_int_equal(strspn(first, "0123456789abcdef"), sizeof first - 1);
    assert_string_not_equal(first, second);
    assert_int_equal(crypto_random_hex(too_long, sizeof too_long), -EINVAL);
}

TEST(what_is_not_base64_is_refused)
{
    static const char *const texts[] = {"Q", "QQ=", "QQ===", "QUJD=", "QQ==QQ==", "QU*D", "=", "é"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        AUTO_BUF struct buf out = buf_with_limit(16);
        assert_int_equal(base64_decode(texts[i], strlen(texts[i]), &out), -EINVAL);
    }
    AUTO_BUF struct buf out = buf_with_limit(1);
    assert_int_equal(base64_decode("QQ==", 4, &out), 0);
    assert_string_equal(out.data, "A");
    assert_int_equal(base64_decode("QQ==", 4, &out), -EMSGSIZE);
}

/* In either alphabet, with or without padding and line breaks. */
static void encode(const unsigned char *bytes, size_t len, uint64_t *seed, struct buf *out)
{
    char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (unit_random(seed) % 2) {
        alphabet[62] = '-';
        alphabet[63] = '_';
    }
    size_t digits = 0;
    for (size_t bit = 0; bit < len * 8; bit += 6, digits++) {
        unsigned pair = (unsigned)bytes[bit / 8] << 8 | (bit / 8 + 1 < len ? bytes[bit / 8 + 1] : 0);
        buf_printf(out, "%c%s", alphabet[pair >> (10 - bit % 8) & 63], unit_random(seed) % 16 ? "" : "\r\n");
    }
    for (bool padded = unit_random(seed) % 2; padded && digits % 4 != 0; digits++)
        buf_append_byte(out, '=');
}

TEST(any_bytes_come_back_from_any_style_of_base64)
{
    uint64_t seed = 19;
    for (int round = 0; round < 3000; round++) {
        unsigned char bytes[40];
        size_t len = unit_random(&seed) % (sizeof bytes + 1);
        for (size_t i = 0; i < len; i++)
            bytes[i] = (unsigned char)unit_random(&seed);
        AUTO_BUF struct buf text = buf_with_limit(256);
        AUTO_BUF struct buf decoded = buf_with_limit(len);
        encode(bytes, len, &seed, &text);
        assert_int_equal(base64_decode(buf_text(&text), text.len, &decoded), 0);
        assert_int_equal(decoded.len, len);
        assert_memory_equal(buf_text(&decoded), bytes, len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sha256_matches_the_standard_in_one_piece_or_several),
        cmocka_unit_test(random_names_fill_their_room_and_differ),
        cmocka_unit_test(what_is_not_base64_is_refused),
        cmocka_unit_test(any_bytes_come_back_from_any_style_of_base64),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
