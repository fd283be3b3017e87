/* Follows a job from its start to its end, and holds it to its time and its memory from outside. */
#include "gateway/run/run.h"

#include "common/clock.h"
#include "gateway/base/wait.h"
#include "gateway/run/fetcher.h"

#include <poll.h>
#include <string.h>

enum {
    MEMORY_CHECK_MS = 20,
    /* How long the supervisor gets to end a job, and then to send its files. After that it is given up on. */
    ENDING_MS = 1500,
    SENDING_FILES_MS = 20000
};

struct follower {
    struct run *run;
    struct evaluator *evaluator;
    const struct fetcher *fetcher;
    uint64_t deadline_ns, memory_check_ns;
    int cancel_fd;
    bool is_ending; /* the supervisor was told to end the job */
    bool is_over;
};

static void order_end(struct follower *follower, enum evaluator_frame order)
{
    AUTO_BUF struct buf frame = buf_with_limit(FRAME_HEADER_BYTES);
    follower->is_ending = true;
    follower->deadline_ns = clock_deadline_ns(ENDING_MS);
    /* If this can't be sent the evaluator is dead or stuck: what it sent before is still read, up to the
     * deadline. */
    if (frame_append(&frame, order, NULL, 0) < 0 ||
        wait_send_all(follower->evaluator->stream_fd, frame.data, frame.len, -1, follower->deadline_ns) ==
            -ETIMEDOUT)
        follower->is_over = true;
}

static int check_memory(struct follower *follower)
{
    int r = follower->run->seen.out_of_memory ? 1 : evaluator_ran_out_of_memory(follower->evaluator);
    follower->run->seen.out_of_memory = r > 0;
    follower->memory_check_ns = clock_deadline_ns(MEMORY_CHECK_MS);
    return r;
}

static int check_limits(struct follower *follower)
{
    struct run *run = follower->run;
    bool can_be_ended = run->output.phase == OUTPUT_RUNNING && !follower->is_ending;
    uint64_t now_ns = clock_now_ns();
    if (now_ns >= follower->deadline_ns) {
        follower->is_over = !can_be_ended;
        if (can_be_ended) {
            run->seen.timed_out = true;
            order_end(follower, EVALUATOR_INTERRUPT);
        }
        return 0;
    }
    /* The kernel may kill a worker and spare the script, which would then wait for it until the deadline. */
    int r = now_ns >= follower->memory_check_ns ? check_memory(follower) : 0;
    if (r > 0 && can_be_ended)
        order_end(follower, EVALUATOR_STOP);
    return r < 0 ? r : 0;
}

static int take_asks(struct follower *follower, const struct frame *frame)
{
    struct run *run = follower->run;
    struct asks asks;
    int r = run->request.may_fetch.count > 0 && run->output.phase == OUTPUT_RUNNING
                ? asks_parse(frame->data, frame->len, &asks)
                : -EBADMSG;
    /* Frames that wait in the buffer get no look at the clock otherwise. */
    if (r == 0)
        r = check_limits(follower);
    /* The order to end the job is then the answer. */
    if (r < 0 || follower->is_ending)
        return r;
    uint64_t spent_ns = run->fetch_ns;
    r = fetcher_answer(follower->fetcher, run, follower->evaluator, &asks);
    follower->deadline_ns += run->fetch_ns - spent_ns;
    /* What an evaluator sent before it died is still to be read. */
    return r == -EPIPE || r == -ECONNRESET ? 0 : r;
}

static int take_frames(struct follower *follower)
{
    struct run_output *output = &follower->run->output;
    bool had_exited = output->has_exited;
    struct frame frame;
    int r = 0;
    while (r == 0 && output->phase != OUTPUT_DONE &&
           (r = frame_reader_next(&follower->evaluator->stream, &frame)) != 0)
        r = r < 0                           ? r
            : frame.type == EVALUATOR_FETCH ? take_asks(follower, &frame)
                                            : output_take(output, &frame);
    if (output->has_exited && !had_exited)
        follower->deadline_ns = clock_deadline_ns(SENDING_FILES_MS);
    follower->run->seen.broke_protocol = r == -EBADMSG;
    follower->is_over = r == -EBADMSG || output->phase == OUTPUT_DONE;
    return r == -EBADMSG ? 0 : r;
}

static int read_stream(struct follower *follower)
{
    struct evaluator *evaluator = follower->evaluator;
    uint64_t wake_ns =
        follower->deadline_ns < follower->memory_check_ns ? follower->deadline_ns : follower->memory_check_ns;
    int r = wait_for(evaluator->stream_fd, POLLIN, follower->cancel_fd, wake_ns);
    if (r == -ECANCELED && follower->run->session.keeps_variables) {
        follower->run->seen.caller_left = true;
        follower->cancel_fd = -1;
        if (follower->run->output.phase == OUTPUT_RUNNING && !follower->is_ending)
            order_end(follower, EVALUATOR_INTERRUPT);
        return 0;
    }
    if (r >= 0)
        r = frame_reader_fill(&evaluator->stream, evaluator->stream_fd);
    if (r > 0)
        return take_frames(follower);
    follower->is_over = r != -ETIMEDOUT;
    return r == -ETIMEDOUT || r == -ECONNRESET ? 0 : r;
}

static void ask_about_loss(struct run *run, struct evaluator *evaluator)
{
    struct problem problem;
    struct buf *failure = &run->output.failure;
    int r = failure->len > 0 ? 0 : evaluator_died_for_memory(evaluator, &problem);
    run->seen.out_of_memory = r > 0;
    if (r < 0)
        buf_append(failure, problem.detail, strnlen(problem.detail, failure->limit) - 1);
}

int run_follow(struct run *run, struct evaluator *evaluator, const struct fetcher *fetcher,
               struct problem *problem)
{
    struct follower follower = {.run = run,
                                .evaluator = evaluator,
                                .fetcher = fetcher,
                                .cancel_fd = run->cancel_fd,
                                .deadline_ns = clock_deadline_ns(run->limits.timeout_ms),
                                .memory_check_ns = clock_deadline_ns(MEMORY_CHECK_MS)};
    run->output = output_with_limits(&run->limits);
    run->output.workspace_may_be_same = run->session.evaluator_has_saved_files;
    run->output.files.limit_bytes += run->session.workspace_bytes;
    /* Output that is streamed leaves before the reply, so the record must be on disk by then. The code is
     * already running while this waits. */
    if (run->observer.output && !run_is_results_only(run) && batch_sync_record(&run->batch, problem) < 0)
        return PROBLEM;
    observer_watch_output(run);
    int r = 0;
    while (r == 0 && !follower.is_over) {
        r = read_stream(&follower);
        if (r == 0 && !follower.is_over)
            r = check_limits(&follower);
    }
    evaluator->has_finished = r == 0 && run->output.phase == OUTPUT_DONE;
    if (r == 0)
        r = check_memory(&follower);
    if (r == 0 && run->output.has_exited)
        run->seen.out_of_memory = run->output.exit.ending == ENDED_BY_MEMORY;
    else if (r == 0 && !run->seen.timed_out && !run->seen.broke_protocol)
        ask_about_loss(run, evaluator);
    if (r == 0 && (capture_show_end(&run->output.stdout_capture) < 0 ||
                   capture_show_end(&run->output.stderr_capture) < 0))
        return problem_no_memory(problem);
    if (r == -ECANCELED)
        return run_cancelled(problem);
    if (r < 0)
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "Can't follow the run: %s.", strerror(-r));
    return 0;
}
