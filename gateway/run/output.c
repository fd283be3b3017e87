#include "gateway/run/output.h"

#include <string.h>

enum {
    FAILURE_MAX_BYTES = 512,
    RELEASED_MAX_BYTES = 4 * MEGABYTE,
    /* This much of a result is always kept, so that a cut one has a preview however low the limits are. */
    RESULT_KEPT_AT_LEAST = 4096
};

static uint64_t larger(uint64_t left, uint64_t right)
{
    return left > right ? left : right;
}

struct run_output output_with_limits(const struct limits *limits)
{
    uint64_t files_bytes = limits->files_mb * MEGABYTE;
    return (struct run_output){
        .stdout_capture = capture_with_limit(limits->stdout_bytes),
        .stderr_capture = capture_with_limit(limits->stderr_bytes),
        .result = buf_with_limit(larger(larger(limits->result_bytes, files_bytes), RESULT_KEPT_AT_LEAST)),
        .error = buf_with_limit(EVALUATOR_MAX_ERROR),
        .failure = buf_with_limit(FAILURE_MAX_BYTES),
        .released = buf_with_limit(RELEASED_MAX_BYTES),
        .files = files_with_limit(files_bytes),
    };
}

static int take_stdout(struct run_output *output, const struct frame *frame)
{
    return capture_add(&output->stdout_capture, frame->data, frame->len);
}

static int take_stderr(struct run_output *output, const struct frame *frame)
{
    return capture_add(&output->stderr_capture, frame->data, frame->len);
}

static int take_result(struct run_output *output, const struct frame *frame)
{
    size_t room = output->result.limit - output->result.len;
    output->result_bytes += frame->len;
    return buf_append(&output->result, frame->data, frame->len < room ? frame->len : room);
}

static int take_error(struct run_output *output, const struct frame *frame)
{
    /* The deadline can come while an earlier error is being reported. The first is the one that tells most.
     */
    return output->error.len ? 0 : buf_append(&output->error, frame->data, frame->len);
}

static int take_figure(struct run_output *output, const struct frame *frame)
{
    static const char name[] = "figure.png";
    int r = output->in_figure ? 0 : files_begin(&output->files, FILE_OF_FIGURE, name, strlen(name));
    output->in_figure = frame->len > 0;
    if (!output->in_figure)
        files_end(&output->files);
    return r < 0 ? r : files_append(&output->files, frame->data, frame->len);
}

static int take_release(struct run_output *output, const struct frame *frame)
{
    if (frame->len % sizeof(uint32_t) != 0 || frame->len > RELEASED_MAX_BYTES - output->released.len)
        return -EBADMSG;
    return buf_append(&output->released, frame->data, frame->len);
}

static int take_exit(struct run_output *output, const struct frame *frame)
{
    memcpy(&output->exit, frame->data, sizeof output->exit);
    if (output->exit.ending > ENDED_BY_WAKING || output->exit.value < 0 || output->exit.value > 255)
        return -EBADMSG;
    files_abandon(&output->files);
    output->figures_are_cut = output->files.is_cut;
    output->files.is_cut = false;
    output->has_exited = true;
    output->phase = OUTPUT_SENDING_FILES;
    return 0;
}

static int take_file(struct run_output *output, const struct frame *frame)
{
    if (output->workspace_is_same)
        return -EBADMSG;
    output->in_file = true;
    return files_begin(&output->files, FILE_OF_WORKSPACE, frame->data, frame->len);
}

static int take_file_data(struct run_output *output, const struct frame *frame)
{
    return output->in_file ? files_append(&output->files, frame->data, frame->len) : -EBADMSG;
}

static int take_files_cut(struct run_output *output, const struct frame *frame)
{
    (void)frame;
    output->files.is_cut = true;
    return 0;
}

static int take_files_same(struct run_output *output, const struct frame *frame)
{
    (void)frame;
    output->workspace_is_same = output->workspace_may_be_same && !output->in_file;
    return output->workspace_is_same ? 0 : -EBADMSG;
}

static int take_done(struct run_output *output, const struct frame *frame)
{
    output->job_is_parked = frame->len > 0;
    if (output->job_is_parked)
        memcpy(&output->parked, frame->data, sizeof output->parked);
    files_end(&output->files);
    output->phase = OUTPUT_DONE;
    return 0;
}

static int take_failure(struct run_output *output, const struct frame *frame)
{
    output->phase = OUTPUT_DONE;
    return buf_append(&output->failure, frame->data, frame->len);
}

/* All that an evaluator may send, but for EVALUATOR_FETCH. That needs an answer, so follow.c takes it. */
static const struct {
    enum evaluator_frame type;
    enum output_phase phase;
    uint32_t min_bytes, max_bytes;
    int (*take)(struct run_output *output, const struct frame *frame);
} allowed[] = {
    {EVALUATOR_STDOUT, OUTPUT_RUNNING, 0, FRAME_MAX_PAYLOAD, take_stdout},
    {EVALUATOR_STDERR, OUTPUT_RUNNING, 0, FRAME_MAX_PAYLOAD, take_stderr},
    {EVALUATOR_RESULT, OUTPUT_RUNNING, 0, FRAME_MAX_PAYLOAD, take_result},
    {EVALUATOR_ERROR, OUTPUT_RUNNING, 0, EVALUATOR_MAX_ERROR, take_error},
    {EVALUATOR_FIGURE, OUTPUT_RUNNING, 0, FRAME_MAX_PAYLOAD, take_figure},
    {EVALUATOR_RELEASE, OUTPUT_RUNNING, 1, FRAME_MAX_PAYLOAD, take_release},
    {EVALUATOR_EXITED, OUTPUT_RUNNING, sizeof(struct evaluator_exit), sizeof(struct evaluator_exit),
     take_exit},
    {EVALUATOR_FAILED, OUTPUT_RUNNING, 1, FAILURE_MAX_BYTES, take_failure},
    {EVALUATOR_FILE, OUTPUT_SENDING_FILES, 1, EVALUATOR_MAX_PATH, take_file},
    {EVALUATOR_FILE_DATA, OUTPUT_SENDING_FILES, 0, FRAME_MAX_PAYLOAD, take_file_data},
    {EVALUATOR_FILES_CUT, OUTPUT_SENDING_FILES, 0, 0, take_files_cut},
    {EVALUATOR_FILES_SAME, OUTPUT_SENDING_FILES, 0, 0, take_files_same},
    {EVALUATOR_DONE, OUTPUT_SENDING_FILES, 0, 0, take_done},
    {EVALUATOR_DONE, OUTPUT_SENDING_FILES, sizeof(struct evaluator_parked), sizeof(struct evaluator_parked),
     take_done},
    {EVALUATOR_FAILED, OUTPUT_SENDING_FILES, 1, FAILURE_MAX_BYTES, take_failure},
};

int output_take(struct run_output *output, const struct frame *frame)
{
    for (size_t i = 0; i < ARRAY_LEN(allowed); i++)
        if (allowed[i].type == frame->type && allowed[i].phase == output->phase &&
            frame->len >= allowed[i].min_bytes && frame->len <= allowed[i].max_bytes)
            return allowed[i].take(output, frame);
    return -EBADMSG;
}

void output_free(struct run_output *output)
{
    capture_free(&output->stdout_capture);
    capture_free(&output->stderr_capture);
    buf_free(&output->result);
    buf_free(&output->error);
    buf_free(&output->failure);
    buf_free(&output->released);
    files_free(&output->files);
}
