#include "gateway/backends/native/template.h"

#include "common/clock.h"
#include "common/io.h"
#include "gateway/backends/driver/driver.h"
#include "gateway/backends/native/choice.h"
#include "gateway/base/wait.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum {
    COPY_TIMEOUT_MS = 600000,
    START_TIMEOUT_MS = 120000,
    ORDER_TIMEOUT_MS = 20000,
    LOG_TAIL_BYTES = 700
};

struct template template_stopped(enum template_kind kind, struct private_root *private_root)
{
    return (struct template){.kind = kind,
                             .private_root = private_root,
                             .control_fd = -1,
                             .lifeline_fd = -1,
                             .log_fd = -1,
                             .hello_text = buf_with_limit(TEMPLATE_HELLO_MAX)};
}

static void add_argument(void *argv, const char *argument)
{
    buf_append(argv, &argument, sizeof argument);
}

static void add_view(struct buf *argv, const struct view *view)
{
    static const char *const flags[] = {
        [VIEW_BIND] = "--bind", [VIEW_COPY] = "--copy", [VIEW_LINK] = "--link"};
    size_t count;
    const struct view_entry *entries = view_entries(view, &count);
    for (size_t i = 0; i < count; i++) {
        add_argument(argv, flags[entries[i].kind]);
        add_argument(argv, entries[i].source);
        add_argument(argv, entries[i].inside);
    }
}

static int build_command(struct buf *argv, const char *launcher, const struct view *view,
                         const struct evaluator_policy *policy, enum backend_use use,
                         const struct template *template)
{
    const char *const python[] = {"--", view->python, "-s", "-B",
                                  "-X", "utf8",       "-m", "sluis.process.template"};
    static const char *const options[TEMPLATE_KINDS] = {
        [TEMPLATE_LIGHT] = "--light", [TEMPLATE_CHARTS] = "--charts", [TEMPLATE_DUCKDB] = "--duckdb"};
    enum template_kind kind = template->kind;
    add_argument(argv, launcher);
    if (template->private_root)
        private_root_list_arguments(template->private_root, view, add_argument, argv);
    else
        add_view(argv, view);
    buf_append(argv, python, sizeof python);
    if (kind != TEMPLATE_USUAL)
        add_argument(argv, options[kind]);
    for (size_t i = 0; kind == TEMPLATE_LIGHT && choice_light_modules[i]; i++) {
        add_argument(argv, "--preload");
        add_argument(argv, choice_light_modules[i]);
    }
    if (kind != TEMPLATE_LIGHT)
        backend_list_python_options(policy, use, add_argument, argv);
    add_argument(argv, NULL);
    return argv->error;
}

static int launch(struct template *template, const char *const *argv)
{
    int control[2], lifeline[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
        return negative_errno();
    template->control_fd = control[0];
    AUTO_CLOSE int their_control_fd = control[1];
    if (pipe2(lifeline, O_CLOEXEC) < 0)
        return negative_errno();
    template->lifeline_fd = lifeline[1];
    AUTO_CLOSE int their_lifeline_fd = lifeline[0];

    /* A file, since nobody would empty a pipe once the template is up. No job ever holds it. */
    template->log_fd = checked(memfd_create("sluis-template-log", MFD_CLOEXEC));
    if (template->log_fd < 0)
        return template->log_fd;
    const struct private_root *root = template->private_root;
    bool joins = root && root->mount_fd >= 0;
    const int fds[] = {-1,
                       template->log_fd,
                       template->log_fd,
                       [TEMPLATE_CONTROL_FD] = their_control_fd,
                       [TEMPLATE_LIFELINE_FD] = their_lifeline_fd,
                       [TEMPLATE_ROOT_USER_FD] = joins ? root->user_fd : -1,
                       [TEMPLATE_ROOT_MOUNT_FD] = joins ? root->mount_fd : -1};
    return child_start(argv, fds, joins ? ARRAY_LEN(fds) : TEMPLATE_ROOT_USER_FD, &template->launcher);
}

static int receive_root(struct template *template, enum backend_use use)
{
    int r = wait_for(template->control_fd, POLLIN, -1, clock_deadline_ns(COPY_TIMEOUT_MS));
    return r < 0 ? r
                 : private_root_receive(template->private_root, template->control_fd,
                                        use == BACKEND_FOR_MANY_RUNS);
}

static int receive_hello(struct template *template)
{
    AUTO_FREE char *text = malloc(TEMPLATE_HELLO_MAX);
    int len =
        text ? wait_for(template->control_fd, POLLIN, -1, clock_deadline_ns(START_TIMEOUT_MS)) : -ENOMEM;
    if (len >= 0)
        len = checked(recv(template->control_fd, text, TEMPLATE_HELLO_MAX, 0));
    if (len <= 0)
        return len < 0 ? len : -EPIPE;

    struct json_fault fault;
    template->hello = (struct json){0};
    buf_truncate(&template->hello_text, 0);
    int r = buf_append(&template->hello_text, text, (size_t)len);
    return r < 0
               ? r
               : json_parse(template->hello_text.data, (size_t)len, JSON_ANY_KEYS, &template->hello, &fault);
}

static int explain_failure(const struct template *template, int error, struct problem *problem)
{
    char tail[LOG_TAIL_BYTES + 1];
    size_t len = io_read_tail(template->log_fd, tail, sizeof tail);
    while (len > 0 && strchr(". \n", tail[len - 1]))
        tail[--len] = '\0';
    problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "The evaluator's template didn't start: %s.",
                len > 0 ? tail : strerror(-error));
    /* A launcher that the kernel kills for its memory says nothing. */
    if (template->private_root && (strstr(tail, strerror(ENOSPC)) || len == 0))
        problem_hint(
            problem,
            "With a confidential source, the interpreter, its libraries and read_only_paths are "
            "copied into memory, and may take half of the machine's. Give Sluis more, or show it less.");
    else if (strstr(tail, "user namespaces") || strstr(tail, "build the evaluator's root"))
        problem_hint(problem, "The native backend needs Linux 5.14 or later, with user namespaces allowed. "
                              "On Ubuntu 24.04 that takes Sluis's AppArmor profile; see docs/operations.md.");
    return PROBLEM;
}

int template_start(struct template *template, const struct view *view, const struct evaluator_policy *policy,
                   enum backend_use use, struct problem *problem)
{
    char launcher[PATH_MAX];
    AUTO_BUF struct buf argv = buf_with_limit(MEGABYTE);
    int r = child_libexec_path("sluis-evaluator", launcher);
    if (r == 0)
        r = build_command(&argv, launcher, view, policy, use, template);
    if (r == 0)
        r = launch(template, (const char *const *)(void *)argv.data);
    if (r == 0 && template->private_root && template->private_root->mount_fd < 0)
        r = receive_root(template, use);
    if (r == 0)
        r = receive_hello(template);
    if (r == 0)
        return 0;
    r = explain_failure(template, r, problem);
    template_stop(template);
    return r;
}

void template_stop(struct template *template)
{
    close_fd(&template->lifeline_fd);
    child_wait(&template->launcher);
    close_fd(&template->control_fd);
    close_fd(&template->log_fd);
}

void template_free(struct template *template)
{
    template_stop(template);
    buf_free(&template->hello_text);
}

int template_order(struct template *template, const struct evaluator_order *order, const int *fds,
                   size_t fd_count)
{
    int r = template->control_fd < 0
                ? -EPIPE
                : io_send_with_fds(template->control_fd, order, sizeof *order, fds, fd_count);
    if (r < 0)
        return r == -ECONNRESET ? -EPIPE : r;

    int32_t answer = 0;
    int received[IO_MAX_FDS];
    if (wait_for(template->control_fd, POLLIN, -1, clock_deadline_ns(ORDER_TIMEOUT_MS)) < 0)
        return -EPIPE;
    r = io_receive_with_fds(template->control_fd, &answer, sizeof answer, received);
    /* The gateway is out of descriptors, and the kernel dropped the pidfd. The template is fine. */
    if (r == -EMSGSIZE)
        return -EMFILE;
    if (r != sizeof answer)
        return -EPIPE;
    return answer < 0 ? answer : received[0];
}
