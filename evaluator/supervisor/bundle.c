#include "evaluator/supervisor/supervisor.h"

#include "common/io.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* An idle evaluator whose job has died ends here, so that the gateway drops it from the pool. */
static int await_gateway(const struct supervisor *supervisor)
{
    struct pollfd watched[] = {{.fd = supervisor->fds[SUPERVISOR_FROM_GATEWAY], .events = POLLIN},
                               {.fd = supervisor->fds[SUPERVISOR_JOB], .events = POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched), -1)) < 0)
        return negative_errno();
    return watched[1].revents ? -ESRCH : 0;
}

static int create(const struct supervisor *supervisor, const struct frame *frame)
{
    char path[EVALUATOR_MAX_PATH];
    if (frame->len >= sizeof path)
        return -ENAMETOOLONG;
    snprintf(path, sizeof path, "%.*s", (int)frame->len, frame->data);
    return checked(openat(supervisor->fds[SUPERVISOR_BUNDLE], path, O_WRONLY | O_CREAT | O_EXCL, 0444));
}

/* The modes are for a container without Landlock, where the bundle's mount can't be read-only. */
static int seal(struct supervisor *supervisor)
{
    AUTO_CLOSE int bundle_fd = move_fd(&supervisor->fds[SUPERVISOR_BUNDLE]);
    return checked(fchmodat(bundle_fd, "input", 0555, 0) < 0 ? -1 : fchmodat(bundle_fd, "job", 0555, 0));
}

int bundle_receive(struct supervisor *supervisor)
{
    AUTO_CLOSE int file_fd = -1;
    int r = await_gateway(supervisor);
    while (r >= 0) {
        struct frame frame;
        r = frame_receive(&supervisor->from_gateway, supervisor->fds[SUPERVISOR_FROM_GATEWAY], &frame);
        if (r < 0)
            return r;
        if (frame.type == EVALUATOR_BUNDLE_FILE) {
            close_fd(&file_fd);
            r = file_fd = create(supervisor, &frame);
        } else if (frame.type == EVALUATOR_BUNDLE_DATA) {
            r = io_write_all(file_fd, frame.data, frame.len);
        } else if (frame.type == EVALUATOR_START && frame.len == sizeof supervisor->start) {
            memcpy(&supervisor->start, frame.data, frame.len);
            return seal(supervisor);
        } else {
            r = -EBADMSG;
        }
    }
    return r;
}
