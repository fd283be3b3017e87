#include "gateway/sources/sqlite/process.h"

#include "common/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    EXECUTING_MS = 2000,
    LOOK_AGAIN_US = 200,
    SEND_BUFFER_BYTES = 4 << 20,
    IDLE_ROOM_BYTES = 1 << 20 /* to wait for the next request in */
};

/* A sanitizer's report must be seen. Otherwise a helper has no way into the gateway's log. AddressSanitizer
 * reserves terabytes of addresses, so under it only SQLite's own heap limit applies. */
#ifdef SLUIS_SANITIZED
#define HELPER_STDERR STDERR_FILENO
#define ADDRESSES_COUNT false
#else
#define HELPER_STDERR (-1)
#define ADDRESSES_COUNT true
#endif

/* Before its setup, because `hidepid` hides a process that has confined itself. It also hides one whose
 * execve hasn't finished, and posix_spawn returns a little before that. */
static int open_size(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/statm", (int)pid);
    uint64_t deadline_ns = clock_deadline_ns(EXECUTING_MS);
    int fd;
    while ((fd = checked(open(path, O_RDONLY | O_CLOEXEC))) < 0 && (fd == -ENOENT || fd == -EPERM) &&
           clock_now_ns() < deadline_ns)
        usleep(LOOK_AGAIN_US);
    return fd;
}

int sql_process_start(const char *program, const char *database, struct sql_process *out)
{
    int sockets[2], lifeline[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return negative_errno();
    AUTO_CLOSE int our_socket = sockets[0], their_socket = sockets[1];
    /* With room for a batch, the helper reads the next one while the gateway hashes this one. */
    if (setsockopt(their_socket, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int)) < 0 ||
        pipe2(lifeline, O_CLOEXEC) < 0)
        return negative_errno();
    AUTO_CLOSE int their_lifeline = lifeline[0], our_lifeline = lifeline[1];

    const int fds[] = {-1, -1,
                       HELPER_STDERR, [SQL_SOCKET_FD] = their_socket, [SQL_LIFELINE_FD] = their_lifeline};
    struct child child;
    int r = child_start((const char *[]){program, database, NULL}, fds, ARRAY_LEN(fds), &child);
    if (r < 0)
        return r;
    int size_fd = open_size(child.pid);
    if (size_fd < 0) {
        child_kill(&child);
        return size_fd;
    }
    *out = (struct sql_process){
        .child = child,
        .channel = {.fd = move_fd(&our_socket), .reader = frame_reader_new()},
        .lifeline_fd = move_fd(&our_lifeline),
        .size_fd = size_fd,
    };
    return 0;
}

void sql_process_end(struct sql_process *process)
{
    child_kill(&process->child);
    close_fd(&process->channel.fd);
    close_fd(&process->lifeline_fd);
    close_fd(&process->size_fd);
    frame_reader_free(&process->channel.reader);
}

/* The hard limit stays, so that a later request can have more. The helper's filter refuses setrlimit. */
int sql_process_limit(const struct sql_process *process, uint64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) < 0)
        return negative_errno();
    if (ADDRESSES_COUNT && bytes < limit.rlim_cur)
        limit.rlim_cur = bytes;
    return checked(prlimit(process->child.pid, RLIMIT_AS, &limit, NULL));
}

static int read_size(const struct sql_process *process, uint64_t *out_bytes)
{
    char pages[32] = "";
    if (pread(process->size_fd, pages, sizeof pages - 1, 0) < 0)
        return negative_errno();
    *out_bytes = ADDRESSES_COUNT ? strtoull(pages, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
    return 0;
}

int sql_process_limit_to_size(const struct sql_process *process, uint64_t *out_bytes)
{
    uint64_t before = 0, after = 0;
    int r = read_size(process, &before);
    uint64_t limit = before + IDLE_ROOM_BYTES;
    if (r == 0)
        r = sql_process_limit(process, limit);
    /* A limit takes nothing away from a process that has grown just before it. */
    if (r == 0)
        r = read_size(process, &after);
    if (r == 0)
        *out_bytes = after > limit ? after : limit;
    return r;
}
