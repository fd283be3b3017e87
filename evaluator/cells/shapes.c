#include "evaluator/cells/cells.h"
#include "evaluator/cells/words.h"

enum {
    BUCKET_BITS = 10
};

typedef uint8_t bytes16 __attribute__((vector_size(16)));

static bytes16 load(const char *at)
{
    bytes16 bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

static bytes16 digits_in(bytes16 bytes)
{
    return (bytes16)((bytes16)(bytes - '0') < 10);
}

/* The cells are first put one byte further on, so that each has a byte before it. */
static void write_shapes(const char *cells, size_t len, char *shapes)
{
    shapes[0] = '\0';
    memcpy(shapes + 1, cells, len);
    memset(shapes + 1 + len, 0, CELLS_PADDING - 1);
    for (char *at = shapes; at < shapes + len; at += sizeof(bytes16)) {
        bytes16 own = load(at + 1);
        bytes16 is_inner = digits_in(load(at)) & digits_in(load(at + 2));
        bytes16 is_nine = digits_in(own) & (is_inner | (bytes16)(own != '0'));
        bytes16 is_reserved = (bytes16)(own == 1);
        bytes16 shape = (own & ~(is_nine | is_reserved)) | (is_nine & '9') | (is_reserved & '?');
        memcpy(at, &shape, sizeof shape);
    }
}

/* The bytes before the first mark, which must exist. */
static uint64_t before_mark(uint64_t word, uint64_t marks)
{
    return word & ((marks ^ (marks - 1)) >> 8);
}

static size_t hash_shape(const char *shape, size_t *len)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = 0;
    for (size_t at = 0;; at += sizeof hash) {
        uint64_t word = word_at(shape + at), ends = word_mark_equal(word, '\0');
        if (ends) {
            *len = at + word_first_mark(ends);
            return (hash ^ before_mark(word, ends)) * golden_ratio >> (64 - BUCKET_BITS);
        }
        hash = (hash ^ word) * golden_ratio;
        hash ^= hash >> 32;
    }
}

static bool are_same(const char *one, const char *other, size_t len)
{
    if (len >= sizeof(uint64_t))
        return memcmp(one, other, len) == 0;
    return ((word_at(one) ^ word_at(other)) & ((UINT64_C(1) << 8 * len) - 1)) == 0;
}

size_t cells_count_shapes(const char *cells, size_t len, char *shapes, struct cells_shape *found)
{
    /* Each bucket, and each `next`, holds a position in `found` plus one. */
    size_t buckets[1 << BUCKET_BITS] = {0}, count = 0, kept = 0;
    write_shapes(cells, len, shapes);
    for (size_t at = 0, size = 0; at < len; at += size + 1) {
        size_t *bucket = &buckets[hash_shape(shapes + at, &size)], link = *bucket;
        while (link &&
               !(found[link - 1].len == size && are_same(shapes + found[link - 1].start, shapes + at, size)))
            link = found[link - 1].next;
        if (link) {
            found[link - 1].count++;
            continue;
        }
        found[count] = (struct cells_shape){.count = 1, .start = kept, .len = size, .next = *bucket};
        *bucket = ++count;
        memmove(shapes + kept, shapes + at, size + 1);
        kept += size + 1;
    }
    return count;
}
