#include "gateway/sources/sqlite/protocol/message.h"

#include "common/frame.h"

#include <endian.h>
#include <string.h>

void sql_put_number(struct buf *out, uint64_t number)
{
    uint64_t encoded = htole64(number);
    buf_append(out, &encoded, sizeof encoded);
}

void sql_put_bytes(struct buf *out, const char *data, size_t len)
{
    sql_put_number(out, len);
    buf_append(out, data, len);
    buf_append_byte(out, '\0');
}

void sql_put_text(struct buf *out, const char *text)
{
    sql_put_bytes(out, text, strlen(text));
}

int sql_frame_message(struct buf *out, enum sql_frame type, const struct buf *message)
{
    if (message->error < 0)
        return message->error;
    const char *next = buf_text(message);
    size_t left = message->len;
    for (; left > FRAME_MAX_PAYLOAD; left -= FRAME_MAX_PAYLOAD, next += FRAME_MAX_PAYLOAD)
        frame_append(out, SQL_FRAME_PART, next, FRAME_MAX_PAYLOAD);
    return frame_append(out, type, next, left);
}

struct sql_reader sql_reader_new(const char *data, size_t len)
{
    return (struct sql_reader){.next = data, .left = len};
}

static bool require(struct sql_reader *reader, bool condition)
{
    reader->failed |= !condition;
    return !reader->failed;
}

static const char *advance(struct sql_reader *reader, size_t len)
{
    const char *start = reader->next;
    reader->next += len;
    reader->left -= len;
    return start;
}

uint64_t sql_take_number(struct sql_reader *reader)
{
    uint64_t encoded = 0;
    if (require(reader, reader->left >= sizeof encoded))
        memcpy(&encoded, advance(reader, sizeof encoded), sizeof encoded);
    return le64toh(encoded);
}

size_t sql_take_count(struct sql_reader *reader)
{
    uint64_t count = sql_take_number(reader);
    return require(reader, count <= reader->left / sizeof(uint64_t)) ? count : 0;
}

const char *sql_take_bytes(struct sql_reader *reader, size_t *len)
{
    uint64_t claimed = sql_take_number(reader);
    bool whole = require(reader, claimed < reader->left && reader->next[claimed] == '\0');
    *len = whole ? claimed : 0;
    return whole ? advance(reader, claimed + 1) : "";
}

const char *sql_take_text(struct sql_reader *reader)
{
    size_t len;
    const char *text = sql_take_bytes(reader, &len);
    return require(reader, strlen(text) == len) ? text : "";
}

bool sql_reader_ended(const struct sql_reader *reader)
{
    return !reader->failed && reader->left == 0;
}
