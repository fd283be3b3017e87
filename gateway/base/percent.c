#include "gateway/base/percent.h"

#include <ctype.h>
#include <string.h>

int percent_encode(struct buf *out, const char *text, size_t len, const char *also_plain)
{
    for (size_t i = 0; i < len; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (isalnum(byte) || (byte && (strchr("-._~", byte) || strchr(also_plain, byte))))
            buf_append_byte(out, (char)byte);
        else
            buf_printf(out, "%%%02X", byte);
    }
    return out->error;
}

int percent_decode(struct buf *out, const char *text)
{
    for (; *text; text++) {
        char byte = *text;
        if (byte == '%') {
            if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
                return -EINVAL;
            byte = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        if (byte == '\0')
            return -EINVAL;
        buf_append_byte(out, byte);
    }
    return out->error;
}
