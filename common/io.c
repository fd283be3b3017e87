#include "common/io.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int io_write_all(int fd, const void *data, size_t len)
{
    const char *next = data;
    while (len > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, len));
        if (written < 0)
            return negative_errno();
        next += written;
        len -= (size_t)written;
    }
    return 0;
}

int io_read_to_end(int fd, struct buf *out)
{
    for (;;) {
        char chunk[16384];
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got <= 0)
            return checked(got);
        int r = buf_append(out, chunk, (size_t)got);
        if (r < 0)
            return r;
    }
}

int io_read_file(int dir_fd, const char *path, struct buf *out)
{
    /* A named pipe that has no writer then reads as empty, and doesn't wait for one. */
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    int r = fd < 0 ? negative_errno() : io_read_to_end(fd, out);
    if (r != -EAGAIN || fd < 0)
        return r;
    return fcntl(fd, F_SETFL, 0) < 0 ? negative_errno() : io_read_to_end(fd, out);
}

size_t io_read_tail(int fd, char *tail, size_t size)
{
    off_t start = lseek(fd, 0, SEEK_END) - (off_t)(size - 1);
    ssize_t got = pread(fd, tail, size - 1, start > 0 ? start : 0);
    size_t len = got > 0 ? (size_t)got : 0;
    while (len > 0 && isspace((unsigned char)tail[len - 1]))
        len--;
    tail[len] = '\0';
    return len;
}

int io_write_setting(int dir_fd, const char *path, const char *format, ...)
{
    char value[256];
    va_list args;
    va_start(args, format);
    int len = vsnprintf(value, sizeof value, format, args);
    va_end(args);
    if (len < 0 || (size_t)len >= sizeof value)
        return -EMSGSIZE;
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : io_write_all(fd, value, (size_t)len);
}

int io_create_file(int dir_fd, const char *path, mode_t mode, const void *data, size_t len)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 ? negative_errno() : io_write_all(fd, data, len);
}

int io_make_folders(const char *path, mode_t mode)
{
    char partial[PATH_MAX];
    size_t len = strlen(path);
    if (len >= sizeof partial)
        return -ENAMETOOLONG;
    for (size_t end = 1; end <= len; end++) {
        if (end < len && path[end] != '/')
            continue;
        memcpy(partial, path, end);
        partial[end] = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return negative_errno();
    }
    return 0;
}

int io_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return checked(flags < 0 ? flags : fcntl(fd, F_SETFL, flags | O_NONBLOCK));
}

static int close_between(unsigned from, unsigned before)
{
    int r = checked(syscall(SYS_close_range, from, before - 1, 0));
    struct rlimit open_files;
    /* Older versions of gVisor lack the call. */
    if (r != -ENOSYS || getrlimit(RLIMIT_NOFILE, &open_files) < 0)
        return r;
    for (unsigned fd = from; fd < before && fd < open_files.rlim_max; fd++)
        close((int)fd);
    return 0;
}

int io_close_others(int first, const int *keep, size_t keep_count)
{
    for (unsigned from = (unsigned)first;;) {
        unsigned next_kept = INT_MAX;
        for (size_t i = 0; i < keep_count; i++)
            if (keep[i] >= 0 && (unsigned)keep[i] >= from && (unsigned)keep[i] < next_kept)
                next_kept = (unsigned)keep[i];
        int r = next_kept > from ? close_between(from, next_kept) : 0;
        if (r < 0)
            return r;
        if (next_kept == INT_MAX)
            return 0;
        from = next_kept + 1;
    }
}

union fd_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(IO_MAX_FDS * sizeof(int))];
};

int io_send_with_fds(int socket_fd, const void *data, size_t len, const int *fds, size_t fd_count)
{
    union fd_message control = {.space = {0}};
    struct iovec part = {.iov_base = (void *)data, .iov_len = len};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd_count > IO_MAX_FDS)
        return -EMSGSIZE;
    if (fd_count > 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(control.space + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL)) < 0 ? negative_errno() : 0;
}

int io_receive_with_fds(int socket_fd, void *data, size_t len, int fds[IO_MAX_FDS])
{
    union fd_message control = {.space = {0}};
    struct iovec part = {.iov_base = data, .iov_len = len};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    for (size_t i = 0; i < IO_MAX_FDS; i++)
        fds[i] = -1;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
    if (got < 0)
        return negative_errno();

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.space + CMSG_LEN(0), header->cmsg_len - CMSG_LEN(0));
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        for (size_t i = 0; i < IO_MAX_FDS; i++)
            close_fd(&fds[i]);
        return -EMSGSIZE;
    }
    return (int)got;
}
