/* Finds the bytes at which cells end, 64 at a time. Cells are short, so a search from the start of each
 * would spend most of its time waiting for the search before it. */
#pragma once

#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's first byte must be its lowest");

typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef uint64_t words2 __attribute__((vector_size(16)));

enum {
    STOPS_WINDOW = 64
};

/* A byte is a stop if it is below `limit`, or is one of the two `others`. The text must end with one. */
struct stops {
    const char *text;
    size_t len;
    uint8_t limit, others[2];
    size_t window_end;
    uint64_t bits; /* the window's stops that haven't been given yet */
};

static inline bytes16 bytes16_at(const char *at)
{
    bytes16 bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* One bit for each of eight bytes that are 0 or 0xff. */
static inline uint64_t stops_pack(uint64_t bytes)
{
    return (bytes & UINT64_C(0x8040201008040201)) * UINT64_C(0x0101010101010101) >> 56;
}

static inline __attribute__((always_inline)) const char *stops_next(struct stops *stops)
{
    while (!stops->bits) {
        char last[STOPS_WINDOW];
        const char *window = stops->text + stops->window_end;
        if (stops->len - stops->window_end < STOPS_WINDOW)
            window = memcpy(memset(last, 0, sizeof last), window, stops->len - stops->window_end);
#pragma GCC unroll 4
        for (size_t at = 0; at < STOPS_WINDOW; at += sizeof(bytes16)) {
            bytes16 bytes = bytes16_at(window + at);
            words2 found =
                (words2)((bytes < stops->limit) | (bytes == stops->others[0]) | (bytes == stops->others[1]));
            stops->bits |= (stops_pack(found[0]) | stops_pack(found[1]) << 8) << at;
        }
        stops->window_end += STOPS_WINDOW;
    }
    size_t at = stops->window_end - STOPS_WINDOW + (size_t)__builtin_ctzll(stops->bits);
    stops->bits &= stops->bits - 1;
    return stops->text + at;
}

static inline struct stops stops_at_nuls(const char *cells, size_t len)
{
    return (struct stops){.text = cells, .len = len, .limit = 1};
}
