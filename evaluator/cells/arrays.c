/* Turns cells into Arrow's arrays. The runtime has judged the column, and rewritten its numbers plainly. */
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "evaluator/cells/cells.h"
#include "evaluator/cells/stops.h"

/* As many as a uint64_t always holds. */
enum {
    MOST_DIGITS = 19
};

/* The value is digits / scale. */
struct decimal {
    bool is_negative, has_point;
    uint64_t digits, scale;
};

static const char *skip_spaces(const char *at)
{
    while (*at == ' ')
        at++;
    return at;
}

static inline const char *take_digits(const char *at, uint64_t *digits, uint64_t *scale)
{
    for (; *at >= '0' && *at <= '9'; at++) {
        *digits = *digits * 10 + (uint64_t)(*at - '0');
        *scale *= 10;
    }
    return at;
}

/* Returns the cell's end, or NULL if it is more than a sign, a point and up to MOST_DIGITS digits. */
static inline const char *parse_decimal(const char *cell, struct decimal *out)
{
    const char *sign = skip_spaces(cell), *start = sign + (*sign == '-' || *sign == '+');
    uint64_t digits = 0, unused = 1, scale = 1;
    const char *at = take_digits(start, &digits, &unused);
    bool has_point = *at == '.';
    if (has_point)
        at = take_digits(at + 1, &digits, &scale);
    size_t count = (size_t)(at - start) - has_point;
    at = skip_spaces(at);
    *out = (struct decimal){*sign == '-', has_point, digits, scale};
    return *at == '\0' && count > 0 && count <= MOST_DIGITS ? at : NULL;
}

/* Reads a cell of one to eight digits with no branch on its length. Eight bytes must be readable. */
static inline bool parse_short_digits(const char *cell, size_t size, uint64_t *out)
{
    const uint64_t each_byte = UINT64_C(0x0101010101010101);
    uint64_t word;
    memcpy(&word, cell, sizeof word);
    /* The digits' values, with zeros in front. */
    word = (word ^ '0' * each_byte) << 8 * (sizeof word - size);
    if ((word | (word + 0x76 * each_byte)) & 0x80 * each_byte)
        return false;
    /* Each step joins neighbours: digits to pairs, pairs to fours, and those to the whole. */
    word = (word * 10 + (word >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
    word = (word * 100 + (word >> 16)) & UINT64_C(0x0000ffff0000ffff);
    *out = (word * 10000 + (word >> 32)) & UINT32_MAX;
    return true;
}

/* The nearest double, as strtod would give at ten times the cost. */
static double quotient(uint64_t digits, uint64_t scale)
{
    /* Both are exact as doubles, so only the division rounds. */
    if (digits <= UINT64_C(1) << 53)
        return (double)digits / (double)scale;
    int digits_shift = __builtin_clzll(digits), scale_shift = __builtin_clzll(scale);
    unsigned __int128 dividend = (unsigned __int128)(digits << digits_shift) << 63;
    uint64_t divisor = scale << scale_shift, bits = (uint64_t)(dividend / divisor);
    /* Of these 63 or 64 bits, the last stands for the remainder, so that the one rounding is right. */
    bits |= (unsigned __int128)bits * divisor != dividend;
    return ldexp((double)bits, scale_shift - digits_shift - 63);
}

/* Makes the value at `index` a null, if the cell is one of those that are missing. */
static bool take_missing(struct cells_array *array, size_t index, const char *cell)
{
    for (size_t at = 0; at < array->missing_len; at++) {
        const char *word = array->missing + at;
        if (*word == *cell && (!*word || strcmp(word, cell) == 0)) {
            array->validity[index / 8] &= (uint8_t) ~(1U << index % 8);
            array->null_count++;
            return true;
        }
        while (array->missing[at])
            at++;
    }
    return false;
}

int cells_append_integers(struct cells_array *array, const char *cells, size_t len)
{
    int64_t *values = array->values;
    size_t index = array->length;
    struct stops ends = stops_at_nuls(cells, len);
    for (const char *cell = cells, *end; cell < cells + len; cell = end + 1, index++) {
        if (index == array->capacity)
            return -ENOSPC;
        end = stops_next(&ends);
        size_t size = (size_t)(end - cell), readable = (size_t)(cells + len - cell);
        uint64_t digits;
        struct decimal number;
        if (size > 0 && size <= sizeof digits && readable >= sizeof digits &&
            parse_short_digits(cell, size, &digits))
            values[index] = (int64_t)digits;
        else if (parse_decimal(cell, &number) && !number.has_point &&
                 number.digits <= (uint64_t)INT64_MAX + number.is_negative)
            values[index] = (int64_t)(number.is_negative ? -number.digits : number.digits);
        else if (take_missing(array, index, cell))
            values[index] = 0;
        else
            return -EINVAL;
    }
    array->length = index;
    return 0;
}

/* The job's code may have set a locale with a decimal comma. */
static int parse_real(const char *cell, double *out)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return -ENOMEM;
    char *end;
    *out = strtod_l(cell, &end, plain);
    freelocale(plain);
    return end > cell && *skip_spaces(end) == '\0' ? 0 : -EINVAL;
}

int cells_append_reals(struct cells_array *array, const char *cells, size_t len)
{
    double *values = array->values;
    size_t index = array->length;
    for (const char *cell = cells; cell < cells + len; index++) {
        if (index == array->capacity)
            return -ENOSPC;
        struct decimal number;
        const char *end = parse_decimal(cell, &number);
        int r = 0;
        if (end)
            values[index] = copysign(quotient(number.digits, number.scale), -(int)number.is_negative);
        else if (take_missing(array, index, cell))
            values[index] = NAN;
        else
            r = parse_real(cell, &values[index]);
        if (r < 0)
            return r;
        cell = (end ? end : strchr(cell, '\0')) + 1;
    }
    array->length = index;
    return 0;
}

int cells_append_text(struct cells_array *array, const char *cells, size_t len)
{
    bool starts_missing[UINT8_MAX + 1] = {0};
    for (size_t at = 0; at < array->missing_len; at += strlen(array->missing + at) + 1)
        starts_missing[(uint8_t)array->missing[at]] = true;
    int64_t *offsets = array->values;
    char *text = array->text;
    size_t index = array->length;
    if (index == 0)
        offsets[0] = 0;
    int64_t offset = offsets[index];
    struct stops ends = stops_at_nuls(cells, len);
    for (size_t at = 0; at < len; offsets[++index] = offset) {
        if (index == array->capacity)
            return -ENOSPC;
        size_t size = (size_t)(stops_next(&ends) - cells) - at;
        if (size <= sizeof(bytes16) && at + sizeof(bytes16) <= len)
            memcpy(text + offset, cells + at, sizeof(bytes16));
        else
            memcpy(text + offset, cells + at, size);
        if (!starts_missing[(uint8_t)cells[at]] || !take_missing(array, index, cells + at))
            offset += (int64_t)size;
        at += size + 1;
    }
    array->length = index;
    return 0;
}

void cells_summarise(struct cells_summary *summary, const double *values, size_t count)
{
    struct cells_summary found = *summary;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            continue;
        found.sum += values[i];
        found.magnitude += fabs(values[i]);
        found.least = values[i] < found.least ? values[i] : found.least;
        found.greatest = values[i] > found.greatest ? values[i] : found.greatest;
    }
    *summary = found;
}
