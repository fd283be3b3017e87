/* Dates and times follow RFC 3339. An email address is RFC 5321's, without quoted names or address literals.
 */
#include "gateway/policy/formats.h"

#include "common/scope.h"

#include <ctype.h>
#include <string.h>

enum {
    MINUTES_PER_DAY = 24 * 60,
    EMAIL_MAX_LEN = 254,
    EMAIL_NAME_MAX_LEN = 64,
    DOMAIN_LABEL_MAX_LEN = 63
};

/* Each take_ function moves *at past what it accepts. */

static bool take_one_of(const char **at, const char *bytes)
{
    if (!**at || !strchr(bytes, **at))
        return false;
    ++*at;
    return true;
}

static bool take_number(const char **at, size_t digits, int most, int *out)
{
    int number = 0;
    for (size_t i = 0; i < digits; i++, ++*at) {
        if (!isdigit((unsigned char)**at))
            return false;
        number = number * 10 + (**at - '0');
    }
    *out = number;
    return number <= most;
}

/* Takes letters, digits and `punctuation`, and gives their number. */
static size_t take_word(const char **at, const char *punctuation)
{
    const char *start = *at;
    while (**at && (isalnum((unsigned char)**at) || strchr(punctuation, **at)))
        ++*at;
    return (size_t)(*at - start);
}

static bool take_date(const char **at)
{
    static const int days_in_month[] = {0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int year = 0, month = 0, day = 0;
    if (!take_number(at, 4, 9999, &year) || !take_one_of(at, "-") || !take_number(at, 2, 12, &month) ||
        !take_one_of(at, "-"))
        return false;
    bool has_leap_day = month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return take_number(at, 2, days_in_month[month] + has_leap_day, &day) && day > 0;
}

static bool take_hours_and_minutes(const char **at, int *minutes_in_all)
{
    int hours = 0, minutes = 0;
    if (!take_number(at, 2, 23, &hours) || !take_one_of(at, ":") || !take_number(at, 2, 59, &minutes))
        return false;
    *minutes_in_all = hours * 60 + minutes;
    return true;
}

static bool take_time(const char **at)
{
    int minutes = 0, seconds = 0, offset = 0;
    if (!take_hours_and_minutes(at, &minutes) || !take_one_of(at, ":") || !take_number(at, 2, 60, &seconds))
        return false;
    if (take_one_of(at, ".")) {
        size_t digits = strspn(*at, "0123456789");
        if (digits == 0)
            return false;
        *at += digits;
    }
    int sign = **at == '-' ? -1 : 1;
    if (!take_one_of(at, "Zz") && !(take_one_of(at, "+-") && take_hours_and_minutes(at, &offset)))
        return false;
    /* A leap second ends a day in UTC. */
    return seconds < 60 || (minutes - sign * offset + 1) % MINUTES_PER_DAY == 0;
}

static bool take_date_time(const char **at)
{
    return take_date(at) && take_one_of(at, "Tt") && take_time(at);
}

static bool take_uuid(const char **at)
{
    for (const char *shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"; *shape; shape++)
        if (!take_one_of(at, *shape == '-' ? "-" : "0123456789abcdefABCDEF"))
            return false;
    return true;
}

static bool take_domain(const char **at)
{
    do {
        const char *label = *at;
        size_t len = take_word(at, "-");
        if (len == 0 || len > DOMAIN_LABEL_MAX_LEN || label[0] == '-' || label[len - 1] == '-')
            return false;
    } while (take_one_of(at, "."));
    return true;
}

static bool take_email(const char **at)
{
    const char *start = *at;
    do {
        if (take_word(at, "!#$%&'*+-/=?^_`{|}~") == 0)
            return false;
    } while (take_one_of(at, "."));
    return *at - start <= EMAIL_NAME_MAX_LEN && take_one_of(at, "@") && take_domain(at) &&
           *at - start <= EMAIL_MAX_LEN;
}

const char *const format_names[] = {"date", "date-time", "time", "uuid", "email", NULL};

static const struct {
    bool (*take)(const char **at);
    const char *example;
} formats[ARRAY_LEN(format_names) - 1] = {
    {take_date, "2026-01-31"},       {take_date_time, "2026-01-31T09:30:00Z"},
    {take_time, "09:30:00Z"},        {take_uuid, "3f2b8c1e-9d4a-4e7b-8a55-0c6d1e2f3a4b"},
    {take_email, "ada@example.com"},
};

bool format_accepts(size_t format, const char *text, size_t len)
{
    const char *at = text;
    return formats[format].take(&at) && at == text + len;
}

const char *format_example(size_t format)
{
    return formats[format].example;
}
