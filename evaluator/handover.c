#include "evaluator/handover.h"

#include "common/evaluator_layout.h"
#include "common/evaluator_protocol.h"
#include "common/frame.h"
#include "common/io.h"
#include "evaluator/job_protocol.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

int handover_make_channels(struct handover *handover)
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, handover->job_socket) < 0 || pipe(handover->stdout_pipe) < 0)
        return negative_errno();
    return checked(pipe(handover->stderr_pipe));
}

int handover_offer_listener(const struct handover *handover, int listener_fd)
{
    int32_t number = listener_fd;
    char answer;
    int r = frame_send(handover->job_socket[1], JOB_LISTENER, &number, sizeof number);
    if (r < 0 || listener_fd < 0)
        return r;
    r = checked(read(handover->job_socket[1], &answer, 1));
    return r == 0 ? -EPIPE : r;
}

int handover_keep_job_descriptors(const struct handover *handover)
{
    /* Opened anew, since the flags of an inherited stdin would be shared between jobs. */
    int empty_fd = open("/dev/null", O_RDONLY);
    if (empty_fd < 0 || dup2(empty_fd, STDIN_FILENO) < 0 ||
        dup2(handover->stdout_pipe[1], STDOUT_FILENO) < 0 ||
        dup2(handover->stderr_pipe[1], STDERR_FILENO) < 0 || dup2(handover->job_socket[1], JOB_FD) < 0)
        return negative_errno();
    return io_close_others(JOB_FD + 1, NULL, 0);
}

int handover_become_supervisor(const struct handover *handover)
{
    const int numbers[SUPERVISOR_ARGUMENT_COUNT] = {
        [SUPERVISOR_FROM_GATEWAY] = handover->from_gateway_fd, [SUPERVISOR_JOB] = handover->job_socket[0],
        [SUPERVISOR_STDOUT] = handover->stdout_pipe[0],        [SUPERVISOR_STDERR] = handover->stderr_pipe[0],
        [SUPERVISOR_TO_GATEWAY] = handover->to_gateway_fd,     [SUPERVISOR_BUNDLE] = handover->bundle_fd,
        [SUPERVISOR_OOM_COUNTER] = handover->oom_counter_fd,   [SUPERVISOR_JOB_PID] = handover->job_pid,
        [SUPERVISOR_SEPARATION] = (int)handover->separation,
    };
    char texts[ARRAY_LEN(numbers)][12];
    char *argv[ARRAY_LEN(numbers) + 2] = {"sluis-supervisor"};
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        snprintf(texts[i], sizeof texts[i], "%d", numbers[i]);
        argv[i + 1] = texts[i];
        if (i < SUPERVISOR_FD_COUNT && numbers[i] >= 0 && fcntl(numbers[i], F_SETFD, 0) < 0)
            return negative_errno();
    }
    int r = io_close_others(0, numbers, SUPERVISOR_FD_COUNT);
    return r < 0 ? r : checked(execve(INSIDE_SUPERVISOR, argv, (char *[]){NULL}));
}

void handover_fail(const struct handover *handover, const char *aim, int error)
{
    char frame[FRAME_HEADER_BYTES + 200];
    char *text = frame + FRAME_HEADER_BYTES;
    snprintf(text, sizeof frame - FRAME_HEADER_BYTES, "can't %s: %s", aim, strerrordesc_np(-error));
    frame_write_header(frame, EVALUATOR_FAILED, strlen(text));
    _exit(io_write_all(handover->to_gateway_fd, frame, FRAME_HEADER_BYTES + strlen(text)) < 0 ? 2 : 1);
}
