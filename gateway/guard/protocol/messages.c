#include "gateway/guard/protocol/messages.h"

#include "common/io.h"
#include "gateway/base/wait.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    /* A peer that doesn't read, or doesn't accept, can hold up a call this long. */
    BLOCKED_S = 10,
    OPTION_PASS_RIGHTS = 83
};

int guard_message_send(int socket_fd, struct json_writer *writer, int fd)
{
    AUTO_BUF struct buf text = buf_with_limit(GUARD_MESSAGE_MAX_BYTES);
    int r = json_finish(writer, &text);
    return r < 0 ? r : io_send_with_fds(socket_fd, text.data, text.len, &fd, fd < 0 ? 0 : 1);
}

int guard_message_receive(int socket_fd, uint64_t deadline_ns, struct guard_message *out)
{
    int fds[IO_MAX_FDS];
    out->fd = -1;
    int len = wait_for(socket_fd, POLLIN, -1, deadline_ns);
    if (len < 0)
        return len;
    len = io_receive_with_fds(socket_fd, out->text, sizeof out->text, fds);

    struct json_fault fault;
    bool is_valid = len > 0 &&
                    json_parse(out->text, (size_t)len, JSON_UNIQUE_KEYS, &out->value, &fault) == 0 &&
                    json_type(out->value) == JSON_OBJECT;
    out->fd = is_valid ? move_fd(&fds[0]) : -1;
    for (size_t i = 0; i < IO_MAX_FDS; i++)
        close_fd(&fds[i]);
    return is_valid ? 0 : len == 0 || len == -ECONNRESET ? -EPIPE : -EBADMSG;
}

int guard_unix_socket(const char *path, int type, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    const struct sockaddr *generic = (struct sockaddr *)&address;
    if (fd < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){BLOCKED_S, 0}, sizeof(struct timeval)) < 0)
        return negative_errno();
    if (listens ? bind(fd, generic, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0
                : connect(fd, generic, sizeof address) < 0)
        return negative_errno();
    return move_fd(&fd);
}

void guard_refuse_descriptors(int socket_fd)
{
    setsockopt(socket_fd, SOL_SOCKET, OPTION_PASS_RIGHTS, &(int){0}, sizeof(int));
}

int guard_connect(const char *path)
{
    return guard_unix_socket(path, SOCK_SEQPACKET, false);
}
