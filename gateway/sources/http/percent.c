#include "gateway/sources/http/percent.h"

#include <string.h>
#include <strings.h>

static bool is_unreserved(unsigned char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9') ||
           byte == '-' || byte == '.' || byte == '_' || byte == '~';
}

int percent_append(struct buf *out, const char *text, size_t len)
{
    for (size_t i = 0; i < len && out->error == 0; i++) {
        if (is_unreserved((unsigned char)text[i]))
            buf_append_byte(out, text[i]);
        else
            buf_printf(out, "%%%02X", (unsigned char)text[i]);
    }
    return out->error;
}

int percent_digit_value(int digit)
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

bool percent_path_has_dot_segment(const char *path)
{
    for (; *path != '\0' && *path != '?'; path++)
        if (*path == '/' && is_dot_segment(path + 1))
            return true;
    return false;
}

bool percent_path_hides_separator(const char *path)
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
