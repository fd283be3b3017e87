#include "evaluator/cells/cells.h"
#include "evaluator/cells/stops.h"

enum {
    BUCKET_BITS = 10
};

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
        bytes16 own = bytes16_at(at + 1);
        bytes16 is_inner = digits_in(bytes16_at(at)) & digits_in(bytes16_at(at + 2));
        bytes16 is_nine = digits_in(own) & (is_inner | (bytes16)(own != '0'));
        bytes16 is_reserved = (bytes16)(own == 1);
        bytes16 shape = (own & ~(is_nine | is_reserved)) | (is_nine & '9') | (is_reserved & '?');
        memcpy(at, &shape, sizeof shape);
    }
}

/* The first `len` bytes, or the first eight. */
static uint64_t word_at(const char *at, size_t len)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return len < sizeof word ? word & ((UINT64_C(1) << 8 * len) - 1) : word;
}

static size_t bucket_of(const char *shape, size_t len)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = word_at(shape, len) * golden_ratio;
    for (size_t at = sizeof hash; at < len; at += sizeof hash)
        hash = (hash ^ hash >> 32 ^ word_at(shape + at, len - at)) * golden_ratio;
    return hash >> (64 - BUCKET_BITS);
}

static bool is_same(const char *shapes, const struct cells_shape *known, const char *shape, size_t len)
{
    if (known->len != len || known->first_word != word_at(shape, len))
        return false;
    for (size_t at = sizeof known->first_word; at < len; at += sizeof known->first_word)
        if (word_at(shapes + known->start + at, len - at) != word_at(shape + at, len - at))
            return false;
    return true;
}

size_t cells_count_shapes(const char *cells, size_t len, char *shapes, struct cells_shape *found)
{
    /* Each bucket, and each `next`, holds a position in `found` plus one. */
    size_t buckets[1 << BUCKET_BITS] = {0}, count = 0, kept = 0;
    write_shapes(cells, len, shapes);
    struct stops ends = stops_at_nuls(cells, len);
    for (size_t at = 0, size; at < len; at += size + 1) {
        size = (size_t)(stops_next(&ends) - cells) - at;
        size_t *bucket = &buckets[bucket_of(shapes + at, size)], link = *bucket;
        while (link && !is_same(shapes, &found[link - 1], shapes + at, size))
            link = found[link - 1].next;
        if (link) {
            found[link - 1].count++;
            continue;
        }
        found[count] = (struct cells_shape){1, kept, size, *bucket, word_at(shapes + at, size)};
        *bucket = ++count;
        memmove(shapes + kept, shapes + at, size + 1);
        kept += size + 1;
    }
    return count;
}
