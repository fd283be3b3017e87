#include "gateway/base/log.h"

#include "common/utf8.h"

#include <stdio.h>

enum {
    LINE_MAX_BYTES = 4096
};

int log_append_escaped(struct buf *out, const char *text, size_t len)
{
    for (size_t at = 0; at < len;) {
        unsigned char byte = (unsigned char)text[at];
        size_t char_len = utf8_char_len(text + at, len - at);
        bool c1_control = char_len == 2 && byte == 0xC2 && (unsigned char)text[at + 1] < 0xA0;
        if (char_len == 0 || byte < 0x20 || byte == 0x7F || c1_control) {
            if (byte == '\n')
                buf_append_text(out, "\\n");
            else
                buf_printf(out, "\\x%02x", byte);
            at++;
        } else {
            buf_append(out, text + at, char_len);
            at += char_len;
        }
    }
    return out->error;
}

void log_line(const char *format, ...)
{
    char text[LINE_MAX_BYTES];
    va_list args;
    va_start(args, format);
    int len = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (len < 0)
        return;

    bool cut = len >= LINE_MAX_BYTES;
    AUTO_BUF struct buf line = buf_with_limit(4 * sizeof text);
    log_append_escaped(&line, text, cut ? sizeof text - 1 : (size_t)len);
    fprintf(stderr, "sluis: %s%s\n", buf_text(&line), cut ? "..." : "");
}

void log_problem(const struct problem *problem)
{
    if (problem->input[0])
        log_line("input %s: %s", problem->input, problem->detail);
    else
        log_line("%s", problem->detail);
    if (problem->hint[0])
        log_line("hint: %s", problem->hint);
}
