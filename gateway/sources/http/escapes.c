#include "gateway/sources/http/escapes.h"

#include <string.h>
#include <strings.h>

int escapes_digit_value(int digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    if (digit >= 'a' && digit <= 'f')
        return digit - 'a' + 10;
    return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_dot_segment(const char *segment)
{
    unsigned dots = 0;
    for (; *segment == '.' || starts_with(segment, "%2e"); dots++)
        segment += *segment == '.' ? 1 : 3;
    return (dots == 1 || dots == 2) &&
           (*segment == '\0' || strchr("/?;", *segment) || starts_with(segment, "%3b"));
}

bool escapes_path_has_dot_segment(const char *path)
{
    for (; *path != '\0' && *path != '?'; path++)
        if (*path == '/' && is_dot_segment(path + 1))
            return true;
    return false;
}

bool escapes_path_hides_separator(const char *path)
{
    while ((path = strchr(path, '%'))) {
        for (path++; starts_with(path, "25");)
            path += 2;
        if (starts_with(path, "2e") || starts_with(path, "2f") || starts_with(path, "5c") ||
            starts_with(path, "00"))
            return true;
    }
    return false;
}
