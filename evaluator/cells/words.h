/* Searches eight bytes at a time. Cells are short, and a call of memchr costs more than their search. */
#pragma once

#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's first byte must be its lowest");

static inline uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline uint64_t word_of(uint8_t byte)
{
    return byte * UINT64_C(0x0101010101010101);
}

/* Marks the bytes that are less than `limit`, which is at most 128. Only the first mark is reliable. */
static inline uint64_t word_mark_below(uint64_t word, uint8_t limit)
{
    return (word - word_of(limit)) & ~word & word_of(0x80);
}

static inline uint64_t word_mark_equal(uint64_t word, char byte)
{
    return word_mark_below(word ^ word_of((uint8_t)byte), 1);
}

static inline size_t word_first_mark(uint64_t marks)
{
    return (size_t)__builtin_ctzll(marks) / 8;
}
