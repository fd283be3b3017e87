#include "common/frame.h"

#include <endian.h>
#include <string.h>
#include <sys/socket.h>

enum {
    SMALL_READ = 2048,
    LARGEST_FRAME = FRAME_HEADER_BYTES + FRAME_MAX_PAYLOAD
};

struct header {
    uint32_t type;
    uint32_t len;
};

void frame_write_header(char out[FRAME_HEADER_BYTES], uint32_t type, size_t len)
{
    struct header header = {htole32(type), htole32((uint32_t)len)};
    memcpy(out, &header, sizeof header);
}

int frame_append(struct buf *out, uint32_t type, const void *data, size_t len)
{
    if (len > FRAME_MAX_PAYLOAD)
        return out->error = -EMSGSIZE;
    char header[FRAME_HEADER_BYTES];
    frame_write_header(header, type, len);
    buf_reserve(out, sizeof header + len);
    buf_append(out, header, sizeof header);
    return buf_append(out, data, len);
}

int frame_send(int socket_fd, uint32_t type, const void *data, size_t len)
{
    if (len > FRAME_MAX_PAYLOAD)
        return -EMSGSIZE;
    char header[FRAME_HEADER_BYTES];
    frame_write_header(header, type, len);
    struct iovec parts[] = {{header, sizeof header}, {(void *)data, len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_LEN(parts)};
    while (parts[0].iov_len + parts[1].iov_len > 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL));
        if (sent < 0)
            return negative_errno();
        for (size_t i = 0; i < ARRAY_LEN(parts) && sent > 0; i++) {
            size_t taken = (size_t)sent < parts[i].iov_len ? (size_t)sent : parts[i].iov_len;
            parts[i].iov_base = (char *)parts[i].iov_base + taken;
            parts[i].iov_len -= taken;
            sent -= (ssize_t)taken;
        }
    }
    return 0;
}

struct frame_reader frame_reader_new(void)
{
    return (struct frame_reader){.received = buf_with_limit(2 * (size_t)LARGEST_FRAME)};
}

void frame_reader_free(struct frame_reader *reader)
{
    buf_free(&reader->received);
    reader->consumed = 0;
}

int frame_reader_fill(struct frame_reader *reader, int fd)
{
    struct buf *received = &reader->received;
    /* Most streams carry a few hundred bytes, so room is made only for one that filled what it had. */
    size_t wanted = received->len + 1 == received->capacity ? LARGEST_FRAME : SMALL_READ;
    buf_drop_front(received, reader->consumed);
    reader->consumed = 0;
    int r = buf_reserve(received, wanted);
    if (r < 0)
        return r;

    size_t room = received->capacity - 1 - received->len;
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, received->data + received->len, room));
    if (got < 0)
        return negative_errno();
    received->len += (size_t)got;
    received->data[received->len] = '\0';
    return (int)got;
}

int frame_reader_next(struct frame_reader *reader, struct frame *out)
{
    size_t waiting = reader->received.len - reader->consumed;
    struct header header;
    if (waiting < sizeof header)
        return 0;
    const char *start = reader->received.data + reader->consumed;
    memcpy(&header, start, sizeof header);
    uint32_t len = le32toh(header.len);
    if (len > FRAME_MAX_PAYLOAD)
        return -EBADMSG;
    if (waiting - sizeof header < len)
        return 0;
    *out = (struct frame){.type = le32toh(header.type), .len = len, .data = start + sizeof header};
    reader->consumed += sizeof header + len;
    return 1;
}

int frame_receive(struct frame_reader *reader, int fd, struct frame *out)
{
    for (;;) {
        int r = frame_reader_next(reader, out);
        if (r != 0)
            return r < 0 ? r : 0;
        r = frame_reader_fill(reader, fd);
        if (r <= 0)
            return r < 0 ? r : -EPIPE;
    }
}
