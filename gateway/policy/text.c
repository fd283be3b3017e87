#include "gateway/policy/text.h"

#include <ctype.h>
#include <string.h>

bool text_has_control(const char *text, size_t len)
{
    for (size_t at = 0; at < len; at++)
        if ((unsigned char)text[at] < 0x20 || text[at] == 0x7F)
            return true;
    return false;
}

bool text_is_made_of(const char *text, const char *punctuation)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(punctuation, *at))
            return false;
    return text[0] != '\0';
}

int text_index(const char *const *names, const char *text)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], text) == 0)
            return i;
    return -1;
}
