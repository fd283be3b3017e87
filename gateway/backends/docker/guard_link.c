#include "gateway/backends/docker/guard_link.h"

#include "common/clock.h"
#include "common/io.h"
#include "gateway/base/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    NAME_DIGITS = 20,
    MOST_GUARDS_OF_ONE_STATE = 4096
};

#define unavailable(problem, ...) problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, __VA_ARGS__)

/* As the docker command does, but also where rootless engines put their sockets. */
static int find_engine(struct arena *arena, const char **out, struct problem *problem)
{
    static const char scheme[] = "unix://";
    const char *host = getenv("DOCKER_HOST"), *runtime_folder = getenv("XDG_RUNTIME_DIR");
    if (host && host[0]) {
        *out = host + strlen(scheme);
        return strncmp(host, scheme, strlen(scheme)) == 0
                   ? 0
                   : unavailable(problem, "DOCKER_HOST must start with %s.", scheme);
    }
    const char *candidates[] = {
        "/var/run/docker.sock", runtime_folder ? arena_printf(arena, "%s/docker.sock", runtime_folder) : NULL,
        runtime_folder ? arena_printf(arena, "%s/podman/podman.sock", runtime_folder) : NULL,
        "/run/podman/podman.sock"};
    *out = candidates[0];
    for (size_t i = ARRAY_LEN(candidates); i-- > 0;)
        if (candidates[i] && access(candidates[i], W_OK) == 0)
            *out = candidates[i];
    return 0;
}

/* A guard removes the strays of its own name. So gateways that share a state each need another name, and one
 * that is restarted needs the same again: the first whose lock is free. Gives the locked file's path. */
static const char *claim_name(struct guard_link *link, const char *state_folder)
{
    char real_state[PATH_MAX];
    /* Nothing else makes the folder if the state is in PostgreSQL. */
    if (io_make_folders(state_folder, 0700) < 0 || !realpath(state_folder, real_state))
        return NULL;
    for (unsigned number = 0; number < MOST_GUARDS_OF_ONE_STATE; number++) {
        const char *path = arena_printf(&link->arena, "%s/guard-%u", real_state, number);
        AUTO_CLOSE int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0) {
            link->name_lock_fd = move_fd(&fd);
            return path;
        }
        if (fd < 0 || errno != EWOULDBLOCK)
            break;
    }
    return NULL;
}

/* Random, and kept in the locked file, since two machines or containers can have the same path and one
 * engine. It starts with the file's inode, so that a copy of the state gets a name of its own. */
static int read_or_make_name(int fd, char name[NAME_DIGITS + 1])
{
    struct stat status;
    char inode[9];
    if (fstat(fd, &status) < 0)
        return negative_errno();
    snprintf(inode, sizeof inode, "%08x", (unsigned)status.st_ino);
    if (pread(fd, name, NAME_DIGITS, 0) == NAME_DIGITS && strspn(name, "0123456789abcdef") == NAME_DIGITS &&
        strncmp(name, inode, strlen(inode)) == 0)
        return 0;
    int r = crypto_random_hex(name, NAME_DIGITS + 1);
    memcpy(name, inode, sizeof inode - 1);
    return r < 0 ? r : io_write_all(fd, name, NAME_DIGITS);
}

static void add_option(struct guard_link *link, const char *option, const char *value)
{
    const char *words[] = {option, value};
    buf_append(&link->command, words, (value ? 2 : 1) * sizeof words[0]);
}

static int build_command(struct guard_link *link, const char *state_folder, struct problem *problem)
{
    static const char *const ceilings[] = {"--max-containers", "--max-memory-mb", "--max-cpus",
                                           "--max-processes", "--max-scratch-mb"};
    char *program = arena_array(&link->arena, PATH_MAX, 1), name[NAME_DIGITS + 1] = "";
    const char *engine = NULL, *lock_path = claim_name(link, state_folder);
    if (!lock_path || read_or_make_name(link->name_lock_fd, name) < 0)
        return unavailable(problem, "Can't name a guard in %s: %s.", state_folder, strerror(errno));
    if (!program || child_sibling_path("sluis-guard", program) < 0)
        return unavailable(problem, "Can't find sluis-guard beside sluis.");
    if (find_engine(&link->arena, &engine, problem) < 0)
        return PROBLEM;
    const char *label = arena_printf(&link->arena, "gateway-%s", name);
    const char *profile_path = arena_printf(&link->arena, "%s.seccomp.json", lock_path);

    add_option(link, program, "--serve-parent");
    add_option(link, "--engine", engine);
    add_option(link, "--name", label);
    add_option(link, "--seccomp-file", profile_path);
    if (link->policy->image)
        add_option(link, "--image", link->policy->image);
    if (link->policy->runtime)
        add_option(link, "--runtime", link->policy->runtime);
    if (log_uses_json())
        add_option(link, "--json-log", NULL);
    if (link->policy->allow_soft_limits)
        add_option(link, "--allow-soft-limits", NULL);
    /* A gateway that starts its own guard could reach the engine itself, so ceilings would guard nothing. */
    for (size_t i = 0; i < ARRAY_LEN(ceilings); i++)
        add_option(link, ceilings[i], "16777216");
    add_option(link, NULL, NULL);
    return label && profile_path && link->command.error == 0 ? 0 : problem_no_memory(problem);
}

int guard_link_open(struct guard_link *link, const struct policy *policy, const char *state_folder,
                    struct problem *problem)
{
    *link = (struct guard_link){.policy = &policy->evaluator,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .command = buf_with_limit(MEGABYTE),
                                .guard_fd = -1,
                                .name_lock_fd = -1};
    return link->policy->guard ? 0 : build_command(link, state_folder, problem);
}

static void stop_own_guard(struct guard_link *link)
{
    close_fd(&link->guard_fd);
    child_wait(&link->guard);
}

void guard_link_close(struct guard_link *link)
{
    stop_own_guard(link);
    close_fd(&link->name_lock_fd);
    buf_free(&link->command);
    arena_free(&link->arena);
}

static int start_own_guard(struct guard_link *link)
{
    if (link->guard.pid)
        log_line("the guard has died; starting a new one");
    stop_own_guard(link);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return negative_errno();
    link->guard_fd = ends[0];
    AUTO_CLOSE int their_end = ends[1];
    /* It also holds the name's lock, since it outlives a killed gateway to clear up. */
    const int fds[] = {-1, -1, STDERR_FILENO, [GUARD_PARENT_FD] = their_end, link->name_lock_fd};
    return child_start((const char *const *)(void *)link->command.data, fds, ARRAY_LEN(fds), &link->guard);
}

static int connect_to_own_guard(struct guard_link *link)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return negative_errno();
    AUTO_CLOSE int own_end = ends[0];
    AUTO_CLOSE int their_end = ends[1];
    pthread_mutex_lock(&link->lock);
    int r = link->guard_fd < 0 ? -EPIPE : io_send_with_fds(link->guard_fd, "", 1, &their_end, 1);
    if ((r == -EPIPE || r == -ECONNRESET) && (r = start_own_guard(link)) == 0)
        r = io_send_with_fds(link->guard_fd, "", 1, &their_end, 1);
    pthread_mutex_unlock(&link->lock);
    return r < 0 ? r : move_fd(&own_end);
}

int guard_link_connect(struct guard_link *link, struct problem *problem)
{
    const char *path = link->policy->guard;
    int fd = path ? guard_connect(path) : connect_to_own_guard(link);
    return fd < 0 ? unavailable(problem, "The guard%s%s doesn't answer: %s.", path ? " at " : "",
                                path ? path : "", strerror(-fd))
                  : fd;
}

int guard_ask(int connection_fd, struct json_writer *message, unsigned timeout_ms,
              struct guard_message *answer, struct problem *problem)
{
    answer->fd = -1;
    int r = guard_message_send(connection_fd, message, -1);
    if (r == 0)
        r = guard_message_receive(connection_fd, clock_deadline_ns(timeout_ms), answer);
    if (r < 0)
        return unavailable(problem, "The guard doesn't answer: %s.",
                           r == -EPIPE ? "it hung up" : strerror(-r));
    if (!json_member(answer->value, "error").text)
        return 0;

    AUTO_ARENA struct arena arena = {0};
    const char *detail = "", *hint = "";
    close_fd(&answer->fd);
    if (json_text(json_member(answer->value, "error"), &arena, &detail) < 0 ||
        json_text(json_member(answer->value, "hint"), &arena, &hint) < 0)
        return unavailable(problem, "The guard's answer can't be read.");
    unavailable(problem, "%s", detail);
    return problem_hint(problem, "%s", hint);
}
