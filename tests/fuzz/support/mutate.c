/* Most changes of bytes break JSON's grammar, and so never reach the code behind the parser. Half of the
 * time, this changes one string or number and keeps it printable. */
#include "tests/fuzz/support/fuzz.h"

enum {
    WORD_MAX_BYTES = 256,
    GROWTH_BYTES = 24
};

size_t LLVMFuzzerMutate(uint8_t *data, size_t len, size_t max_len);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max_len, unsigned seed);

static bool is_in_word(uint8_t byte)
{
    return byte >= ' ' && byte < 0x7F && !strchr("\"\\[]{}", byte);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max_len, unsigned seed)
{
    if (seed % 2 == 0 || len == 0 || len + GROWTH_BYTES > max_len)
        return LLVMFuzzerMutate(data, len, max_len);
    size_t start = seed / 2 % len, end = start;
    while (end < len && is_in_word(data[end]) && end - start < WORD_MAX_BYTES / 2)
        end++;
    while (start > 0 && is_in_word(data[start - 1]) && end - start < WORD_MAX_BYTES)
        start--;

    uint8_t word[WORD_MAX_BYTES + GROWTH_BYTES];
    memcpy(word, data + start, end - start);
    size_t mutated_len = LLVMFuzzerMutate(word, end - start, end - start + GROWTH_BYTES), word_len = 0;
    for (size_t i = 0; i < mutated_len; i++)
        if (is_in_word(word[i]))
            word[word_len++] = word[i];
    memmove(data + start + word_len, data + end, len - end);
    memcpy(data + start, word, word_len);
    return len - (end - start) + word_len;
}
