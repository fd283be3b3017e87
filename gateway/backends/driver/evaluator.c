/* One evaluator, from its making to its end, whichever backend it is of. */
#include "gateway/backends/driver/driver.h"

#include "common/clock.h"
#include "gateway/base/wait.h"

#include <poll.h>
#include <string.h>

enum {
    READY_TIMEOUT_MS = 90000,
    RENEWAL_TIMEOUT_MS = 5000
};

struct evaluator evaluator_new(const struct backend_driver *driver, const struct evaluator_shape *shape)
{
    return (struct evaluator){
        .driver = driver, .shape = *shape, .stream_fd = -1, .stream = frame_reader_new()};
}

void evaluator_destroy(struct evaluator *evaluator)
{
    evaluator->driver->kill(evaluator);
    close_fd(&evaluator->stream_fd);
    frame_reader_free(&evaluator->stream);
    evaluator->driver->destroy(evaluator);
}

static int receive(struct evaluator *evaluator, uint64_t deadline_ns, struct frame *frame)
{
    int r;
    while ((r = frame_reader_next(&evaluator->stream, frame)) == 0) {
        r = wait_for(evaluator->stream_fd, POLLIN, -1, deadline_ns);
        if (r >= 0)
            r = frame_reader_fill(&evaluator->stream, evaluator->stream_fd);
        if (r <= 0)
            return r < 0 ? r : -EPIPE;
    }
    return r < 0 ? r : 0;
}

int evaluator_await_ready(struct evaluator *evaluator, struct frame *ready, struct problem *problem)
{
    int r = receive(evaluator, clock_deadline_ns(READY_TIMEOUT_MS), ready);
    if (r < 0)
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "A new evaluator didn't come up: %s.",
                           r == -EPIPE ? "it ended" : strerror(-r));
    if (ready->type == EVALUATOR_READY)
        return 0;
    problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "A new evaluator failed: %.*s.",
                ready->type == EVALUATOR_FAILED ? (int)ready->len : 0, ready->data);
    if (strstr(problem->detail, "keep runs apart"))
        problem_hint(problem,
                     "That needs kernel.yama.ptrace_scope below 2, no seccomp listener around Sluis, and in "
                     "a pod this "
                     "release's seccomp profile. Or accept that runs can pass data to each other, with "
                     "\"allow_covert_channels\": true under \"evaluator\".");
    return PROBLEM;
}

int evaluator_begin_renewal(struct evaluator *evaluator)
{
    char order[FRAME_HEADER_BYTES];
    frame_write_header(order, EVALUATOR_RENEW, 0);
    evaluator->has_finished = evaluator->is_replaced = false;
    evaluator->renew_by_ns = clock_deadline_ns(RENEWAL_TIMEOUT_MS);
    return wait_send_all(evaluator->stream_fd, order, sizeof order, -1, clock_deadline_ns(1));
}

int evaluator_await_renewal(struct evaluator *evaluator, uint64_t until_ns)
{
    struct frame frame = {0};
    int r;
    while ((r = clock_now_ns() < until_ns ? receive(evaluator, until_ns, &frame) : -ETIMEDOUT) == 0) {
        if (evaluator->is_replaced)
            return frame.type == EVALUATOR_READY ? 0 : -EBADMSG;
        evaluator->is_replaced = frame.type == EVALUATOR_RENEWED;
    }
    return r == -ETIMEDOUT && until_ns < evaluator->renew_by_ns ? -EAGAIN : r;
}

bool evaluator_has_ended(const struct evaluator *evaluator)
{
    return poll(&(struct pollfd){.fd = evaluator->stream_fd, .events = POLLIN}, 1, 0) != 0;
}

int evaluator_limit_memory(struct evaluator *evaluator, const struct memory_allowance *allowance,
                           struct problem *problem)
{
    return evaluator->driver->limit_memory(evaluator, allowance, problem);
}

int evaluator_ran_out_of_memory(struct evaluator *evaluator)
{
    return evaluator->driver->ran_out_of_memory ? evaluator->driver->ran_out_of_memory(evaluator) : 0;
}

int evaluator_died_for_memory(struct evaluator *evaluator, struct problem *problem)
{
    return evaluator->driver->died_for_memory ? evaluator->driver->died_for_memory(evaluator, problem) : 0;
}

void evaluator_share_cpu(struct evaluator *evaluator, struct share_standing standing)
{
    /* Counting the member too puts a key's quiet token before its busy one. */
    uint64_t divisor = standing.of_key + standing.of_member - (standing.of_key > 0 && standing.of_member > 0);
    divisor = divisor > 1 ? divisor : 0;
    if (evaluator->driver->divide_cpu_weight && divisor != evaluator->cpu_divisor)
        evaluator->driver->divide_cpu_weight(evaluator, divisor > 0 ? divisor : 1);
    evaluator->cpu_divisor = divisor;
}
