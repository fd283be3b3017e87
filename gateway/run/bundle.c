/* Sends an evaluator its bundle: the code, the inputs, and job.json, which tells the runtime about them. */
#include "gateway/run/run.h"

#include "common/clock.h"
#include "common/evaluator_layout.h"
#include "gateway/base/names.h"
#include "gateway/base/wait.h"

#include <stdio.h>
#include <string.h>

enum {
    SEND_TIMEOUT_MS = 60000,
    PIECE_BYTES = 128 * 1024,
    /* What tmpfs charges for a file beyond its bytes: the rest of its last page, and its inode. */
    FILE_OVERHEAD_BYTES = 8192
};

/* Frames collect here, so that a small bundle takes one system call. The first failure sticks. */
struct sender {
    struct buf queue;
    int stream_fd, cancel_fd;
    uint64_t deadline_ns;
};

struct input_file_name {
    char text[NAME_MAX_LEN + 32];
};

static struct input_file_name file_name_of(const struct run_input *input)
{
    struct input_file_name name;
    snprintf(name.text, sizeof name.text, INSIDE_INPUTS "/%s.%s", input->spec->name,
             input_format_extension(input->staged.format));
    return name;
}

static void flush(struct sender *sender)
{
    struct buf *queue = &sender->queue;
    if (queue->error == 0)
        queue->error =
            wait_send_all(sender->stream_fd, queue->data, queue->len, sender->cancel_fd, sender->deadline_ns);
    buf_truncate(queue, 0);
}

static void send_frame(struct sender *sender, enum evaluator_frame type, const void *data, size_t len)
{
    frame_append(&sender->queue, type, data, len);
    if (sender->queue.len >= PIECE_BYTES)
        flush(sender);
}

static size_t next_piece(uint64_t left)
{
    return left < PIECE_BYTES ? (size_t)left : PIECE_BYTES;
}

static void send_text_file(struct sender *sender, const char *name, const char *text, size_t len)
{
    send_frame(sender, EVALUATOR_BUNDLE_FILE, name, strlen(name));
    for (size_t at = 0; at < len; at += PIECE_BYTES)
        send_frame(sender, EVALUATOR_BUNDLE_DATA, text + at, next_piece(len - at));
}

static void send_input(struct sender *sender, struct run_input *input)
{
    struct input_file_name name = file_name_of(input);
    send_frame(sender, EVALUATOR_BUNDLE_FILE, name.text + 1, strlen(name.text + 1));
    AUTO_FREE char *piece = malloc(next_piece(input->staged.bytes) + 1);
    for (uint64_t at = 0; at < input->staged.bytes && sender->queue.error == 0; at += PIECE_BYTES) {
        size_t len = next_piece(input->staged.bytes - at);
        if (!piece || pread(input->staged.fd, piece, len, (off_t)at) != (ssize_t)len)
            sender->queue.error = piece ? -EIO : -ENOMEM;
        else
            send_frame(sender, EVALUATOR_BUNDLE_DATA, piece, len);
    }
    staged_input_close(&input->staged);
}

static int write_job(const struct run *run, struct buf *out)
{
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_begin_object(&writer, "inputs");
    for (const struct run_input *input = run->inputs; input < run->inputs + run->request.input_count;
         input++) {
        struct input_file_name name = file_name_of(input);
        json_begin_object(&writer, input->spec->name);
        json_put_text(&writer, "path", name.text);
        json_put_text(&writer, "format", input_format_name(input->staged.format));
        if (input->staged.records)
            json_put_text(&writer, "records", input->staged.records);
        if (input->staged.charset[0])
            json_put_text(&writer, "charset", input->staged.charset);
        json_end(&writer);
    }
    json_end(&writer);
    limits_write(&writer, "limits", &run->limits);
    json_end(&writer);
    return json_finish(&writer, out);
}

static uint64_t bundle_bytes(const struct run *run, const struct buf *job)
{
    uint64_t bytes = run->request.code_len + job->len + run->budget.used_bytes;
    uint64_t page_index_bytes = bytes / 256;
    return bytes + page_index_bytes + (run->request.input_count + 2) * FILE_OVERHEAD_BYTES;
}

static int send_files(struct run *run, const struct evaluator *evaluator, const struct buf *job)
{
    struct sender sender = {.queue = buf_with_limit(4 * (size_t)PIECE_BYTES),
                            .stream_fd = evaluator->stream_fd,
                            .cancel_fd = run->cancel_fd,
                            .deadline_ns = clock_deadline_ns(SEND_TIMEOUT_MS)};
    struct evaluator_start start = {run->limits.files_mb * MEGABYTE, evaluator->watch};
    send_text_file(&sender, "job/main.py", run->request.code, run->request.code_len);
    send_text_file(&sender, "job/job.json", job->data, job->len);
    for (size_t i = 0; i < run->request.input_count; i++)
        send_input(&sender, &run->inputs[i]);
    send_frame(&sender, EVALUATOR_START, &start, sizeof start);
    flush(&sender);
    int r = sender.queue.error;
    buf_free(&sender.queue);
    return r;
}

int run_send_bundle(struct run *run, struct evaluator *evaluator, struct problem *problem)
{
    AUTO_BUF struct buf job = buf_with_limit(MEGABYTE);
    if (write_job(run, &job) < 0)
        return problem_no_memory(problem);
    struct memory_allowance allowance = {run->limits.memory_mb * MEGABYTE, bundle_bytes(run, &job)};
    if (evaluator_limit_memory(evaluator, &allowance, problem) < 0)
        return PROBLEM;
    int r = send_files(run, evaluator, &job);
    if (r == -ECANCELED)
        return run_cancelled(problem);
    if (r < 0)
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                           "The evaluator didn't take its bundle: %s.", strerror(-r));
    return 0;
}
