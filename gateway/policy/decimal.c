#include "gateway/policy/decimal.h"

#include <ctype.h>

struct decimal {
    int sign;             /* 0 for zero */
    int64_t power;        /* of the first digit that isn't 0 */
    const char *at, *end; /* the digits from that one on, perhaps with a point among them */
};

/* An exponent beyond any use is clamped. */
static int64_t read_exponent(const char *at, const char *end)
{
    int64_t exponent = 0, sign = 1;
    for (; at < end; at++) {
        if (*at == '-')
            sign = -1;
        else if (isdigit((unsigned char)*at) && exponent < INT64_MAX / 100)
            exponent = exponent * 10 + (*at - '0');
    }
    return sign * exponent;
}

static struct decimal decimal_of(struct json number)
{
    bool negative = number.text[0] == '-';
    const char *first = number.text + negative, *number_end = number.text + number.len;
    const char *point = first;
    while (point < number_end && isdigit((unsigned char)*point))
        point++;
    const char *end = point;
    while (end < number_end && *end != 'e' && *end != 'E')
        end++;
    while (first < end && (*first == '0' || *first == '.'))
        first++;
    if (first == end)
        return (struct decimal){0};
    return (struct decimal){.sign = negative ? -1 : 1,
                            .power = point - first - (first < point) + read_exponent(end, number_end),
                            .at = first,
                            .end = end};
}

static int next_digit(struct decimal *decimal)
{
    if (decimal->at < decimal->end && *decimal->at == '.')
        decimal->at++;
    return decimal->at < decimal->end ? *decimal->at++ - '0' : 0;
}

int decimal_compare(struct json left, struct json right)
{
    struct decimal one = decimal_of(left), other = decimal_of(right);
    if (one.sign != other.sign || one.sign == 0)
        return one.sign - other.sign;
    if (one.power != other.power)
        return one.power > other.power ? one.sign : -one.sign;
    int difference = 0;
    while (difference == 0 && (one.at < one.end || other.at < other.end))
        difference = next_digit(&one) - next_digit(&other);
    return difference * one.sign;
}
