#include "gateway/run/bundle_sender.h"

#include "common/clock.h"
#include "common/io.h"
#include "gateway/base/wait.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

enum {
    SEND_TIMEOUT_MS = 60000,
    PIECE_BYTES = FRAME_MAX_PAYLOAD,
    QUEUED_INPUT_MAX_BYTES = 64 * 1024,
    SEND_BUFFER_BYTES = 2 << 20
};

struct bundle_sender bundle_sender_new(const struct run *run, const struct evaluator *evaluator)
{
    return (struct bundle_sender){.queue = buf_with_limit(4 * (size_t)PIECE_BYTES),
                                  .stream_fd = evaluator->stream_fd,
                                  .cancel_fd = run->session.keeps_variables ? -1 : run->cancel_fd,
                                  .deadline_ns = clock_deadline_ns(SEND_TIMEOUT_MS)};
}

void bundle_sender_free(struct bundle_sender *sender)
{
    buf_free(&sender->queue);
}

static void flush(struct bundle_sender *sender)
{
    struct buf *queue = &sender->queue;
    if (queue->error == 0)
        queue->error =
            wait_send_all(sender->stream_fd, queue->data, queue->len, sender->cancel_fd, sender->deadline_ns);
    buf_truncate(queue, 0);
}

static void send_frame(struct bundle_sender *sender, enum evaluator_frame type, const void *data, size_t len)
{
    frame_append(&sender->queue, type, data, len);
    if (sender->queue.len >= PIECE_BYTES)
        flush(sender);
}

static size_t next_piece(uint64_t left)
{
    return left < PIECE_BYTES ? (size_t)left : PIECE_BYTES;
}

void bundle_sender_add_text(struct bundle_sender *sender, const char *name, const char *text, size_t len)
{
    send_frame(sender, EVALUATOR_BUNDLE_FILE, name, strlen(name));
    for (size_t at = 0; at < len; at += PIECE_BYTES)
        send_frame(sender, EVALUATOR_BUNDLE_DATA, text + at, next_piece(len - at));
}

void bundle_send_workspace_file(struct bundle_sender *sender, const char *path, const struct buf *content)
{
    char name[sizeof EVALUATOR_WORKSPACE_PREFIX + EVALUATOR_MAX_PATH];
    snprintf(name, sizeof name, EVALUATOR_WORKSPACE_PREFIX "%s", path);
    if (content)
        bundle_sender_add_text(sender, name, content->data, content->len);
    else
        bundle_sender_remove(sender, name);
}

/* The socket takes the file's own pages, so the supervisor makes the only copy. */
static int send_file_frame(const struct bundle_sender *sender, int file_fd, off_t at, size_t len)
{
    char header[FRAME_HEADER_BYTES];
    frame_write_header(header, EVALUATOR_BUNDLE_DATA, len);
    int r = wait_send_all(sender->stream_fd, header, sizeof header, sender->cancel_fd, sender->deadline_ns);
    for (off_t end = at + (off_t)len; r >= 0 && at < end;) {
        r = checked(sendfile(sender->stream_fd, file_fd, &at, (size_t)(end - at)));
        if (r == -EAGAIN || r == -EINTR)
            r = wait_for(sender->stream_fd, POLLOUT, sender->cancel_fd, sender->deadline_ns);
        else if (r == 0)
            r = -EIO;
    }
    return r < 0 ? r : 0;
}

static int send_file(const struct bundle_sender *sender, int file_fd, uint64_t bytes)
{
    /* With room for many frames, gateway and supervisor seldom have to wake each other. */
    setsockopt(sender->stream_fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    /* sendfile has no flag that keeps it from blocking past the deadline. */
    int flags = checked(fcntl(sender->stream_fd, F_GETFL));
    if (flags < 0)
        return flags;
    int r = io_set_nonblocking(sender->stream_fd);
    for (uint64_t at = 0; r == 0 && at < bytes; at += PIECE_BYTES)
        r = send_file_frame(sender, file_fd, (off_t)at, next_piece(bytes - at));
    int restored = checked(fcntl(sender->stream_fd, F_SETFL, flags));
    return r < 0 ? r : restored;
}

void bundle_sender_add_input(struct bundle_sender *sender, const char *name, const struct staged_input *input)
{
    struct buf *queue = &sender->queue;
    if (input->shelved) {
        bundle_sender_add_text(sender, name, input->shelved, input->bytes);
        return;
    }
    send_frame(sender, EVALUATOR_BUNDLE_FILE, name, strlen(name));
    if (input->bytes > QUEUED_INPUT_MAX_BYTES) {
        flush(sender);
        if (queue->error == 0)
            queue->error = send_file(sender, input->fd, input->bytes);
    } else if (input->bytes > 0 && queue->error == 0) {
        AUTO_FREE char *content = malloc(input->bytes);
        queue->error = content ? staged_input_read(input, 0, content, input->bytes) : -ENOMEM;
        if (queue->error == 0)
            send_frame(sender, EVALUATOR_BUNDLE_DATA, content, input->bytes);
    }
}

void bundle_sender_remove(struct bundle_sender *sender, const char *name)
{
    send_frame(sender, EVALUATOR_BUNDLE_REMOVE, name, strlen(name));
}

int bundle_sender_finish(struct bundle_sender *sender, enum evaluator_frame order, const void *data,
                         size_t len)
{
    send_frame(sender, order, data, len);
    flush(sender);
    return sender->queue.error;
}

void bundle_describe_input(struct json_writer *writer, const char *path, const struct staged_input *input)
{
    json_put_text(writer, "path", path);
    json_put_text(writer, "format", input_format_name(input->format));
    if (input->files_format)
        json_put_text(writer, "files_format", input->files_format);
    if (input->has_records)
        json_put_text(writer, "records", input->records);
    if (input->rows == 0 && input->format != INPUT_FORMAT_TABLE)
        json_put_boolean(writer, "has_no_rows", true);
    if (input->charset[0])
        json_put_text(writer, "charset", input->charset);
}
