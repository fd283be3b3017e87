/* sluis reload: has a running gateway reload, and reports its verdict. It sends no signal, so a wrong process
 * id harms nothing. */
#include "gateway/doors/cli/cli.h"

#include "common/clock.h"
#include "gateway/base/log.h"
#include "gateway/doors/cli/reload_protocol.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    /* Less than the 90 seconds after which systemd kills the command, so that it can say what happened. */
    USUAL_TIMEOUT_S = 80,
    LONGEST_TIMEOUT_S = 86400
};

struct target {
    pid_t pid;
    uint64_t timeout_s, deadline_ns;
};

static int read_target(const struct cli_options *options, struct target *out, struct problem *problem)
{
    uint64_t pid = 0, timeout_s = USUAL_TIMEOUT_S;
    if (!cli_read_number(options->arguments[0], 1, INT_MAX, &pid))
        return problem_invalid(problem, "\"%s\" is no process id.", options->arguments[0]);
    if (options->timeout && !cli_read_number(options->timeout, 1, LONGEST_TIMEOUT_S, &timeout_s))
        return problem_invalid(problem, "--timeout takes a number of seconds from 1 to %d.",
                               LONGEST_TIMEOUT_S);
    *out = (struct target){(pid_t)pid, timeout_s, clock_deadline_ns(timeout_s * 1000)};
    return 0;
}

static int name_state(const struct state_place *state, struct reload_request *request,
                      struct problem *problem)
{
    if (state->url && sha256_of(state->url, strlen(state->url), &request->state_url) < 0)
        return problem_no_memory(problem);
    if (!state->folder)
        return 0;
    AUTO_FREE char *start = state->folder[0] == '/' ? strdup("") : getcwd(NULL, 0);
    if (start && snprintf(request->state_folder, PATH_MAX, "%s/%s", start, state->folder) < PATH_MAX)
        return 0;
    return problem_invalid(problem, "Can't use --state: %s.", strerror(start ? ENAMETOOLONG : errno));
}

static int explain(const struct target *target, int error, struct problem *problem)
{
    switch (error) {
    case -ECONNREFUSED:
        /* Signal 0 only asks whether the process exists. */
        if (kill(target->pid, 0) < 0 && errno == ESRCH)
            return problem_invalid(problem, "There is no process %d.", target->pid);
        problem_write_detail(problem, PROBLEM_NOT_FOUND, "Process %d is no gateway that takes reloads.",
                             target->pid);
        return problem_hint(problem, "Give the process id of `sluis serve`. If that runs in a container, run "
                                     "this command in the same container.");
    case -EAGAIN:
    case -ETIMEDOUT:
        problem_write_detail(problem, PROBLEM_INTERNAL, "The gateway gave no verdict within %ju s.",
                             (uintmax_t)target->timeout_s);
        return problem_hint(problem,
                            "It may still reload. Its log will then have `reloaded` or `reload_failed`.");
    case -EPIPE:
    case -ECONNRESET:
        return problem_set(problem, PROBLEM_INTERNAL, "The gateway stopped before it gave a verdict.");
    case -EBADMSG:
        problem_write_detail(problem, PROBLEM_INTERNAL, "The gateway runs another version of Sluis.");
        return problem_hint(problem, "Restart it, or send it SIGHUP and read its log.");
    default:
        return problem_set(problem, PROBLEM_INTERNAL, "Can't reach the gateway: %s.", strerror(-error));
    }
}

/* A socket keeps the pid of the process that listened first, which may have ended and left its pid to
 * another. */
static bool runs_as(pid_t pid, uid_t uid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d", pid);
    /* `hidepid`, which the service has, hides a gateway even from its own user, who may still signal it. */
    return stat(path, &status) == 0 ? status.st_uid == uid : uid == geteuid() && kill(pid, 0) == 0;
}

static int connect_to(const struct target *target, struct problem *problem)
{
    struct sockaddr_un address;
    socklen_t len = reload_address(target->pid, &address);
    struct timeval timeout = {.tv_sec = (time_t)target->timeout_s};
    struct ucred peer;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        connect(fd, (struct sockaddr *)&address, len) < 0 || reload_peer(fd, &peer) < 0)
        return explain(target, negative_errno(), problem);
    /* Any process can bind an abstract name, and could then report a reload that never happened. */
    if (peer.pid != target->pid || !runs_as(target->pid, peer.uid)) {
        problem_write_detail(problem, PROBLEM_DENIED,
                             "Another process (%d) holds the reload socket of process %d.", peer.pid,
                             target->pid);
        return problem_hint(problem, "Send the gateway SIGHUP and read its log.");
    }
    if (!reload_is_allowed(geteuid(), peer.uid))
        return problem_set(problem, PROBLEM_DENIED,
                           "Only root and the gateway's own user (%u) may reload it.", peer.uid);
    return move_fd(&fd);
}

static int ask(const struct cli_options *options, struct reload_reply *reply, struct problem *problem)
{
    struct target target;
    struct reload_request request = {.protocol = RELOAD_PROTOCOL};
    if (read_target(options, &target, problem) < 0 ||
        name_state(&options->named_state, &request, problem) < 0)
        return PROBLEM;
    AUTO_CLOSE int fd = connect_to(&target, problem);
    if (fd < 0)
        return PROBLEM;
    int r = checked(send(fd, &request, sizeof request, MSG_NOSIGNAL));
    if (r >= 0)
        r = reload_receive(fd, reply, sizeof *reply, target.deadline_ns);
    if (r < 0)
        return explain(&target, r, problem);
    reply->message[sizeof reply->message - 1] = reply->hint[sizeof reply->hint - 1] = '\0';
    return 0;
}

int command_reload(const struct cli_options *options)
{
    struct reload_reply reply = {0};
    struct problem problem;
    if (ask(options, &reply, &problem) < 0)
        return cli_refuse(&problem);
    if (reply.is_in_force) {
        puts(reply.message);
        return EXIT_SUCCESS;
    }
    log_line("%s", reply.message);
    if (reply.hint[0])
        log_line("hint: %s", reply.hint);
    return EXIT_REFUSED;
}
