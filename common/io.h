/* Whole reads and writes, small files, and descriptors passed between processes. */
#pragma once

#include "common/buf.h"

#include <sys/types.h>

enum {
    IO_MAX_FDS = 8
};

MUST_CHECK int io_write_all(int fd, const void *data, size_t len);

/* Appends to `out`; -EMSGSIZE past its limit. */
MUST_CHECK int io_read_to_end(int fd, struct buf *out);
MUST_CHECK int io_read_file(int dir_fd, const char *path, struct buf *out);

/* Puts the end of a log in `tail`, with a NUL and without the white space before that. Gives its length,
 * which is 0 if it can't be read. */
size_t io_read_tail(int fd, char *tail, size_t size);

/* Writes one value to a file that exists, such as those of /proc and of cgroups. */
MUST_CHECK PRINTF_LIKE(3) int io_write_setting(int dir_fd, const char *path, const char *format, ...);

/* Makes a new file; -EEXIST if there is one. */
MUST_CHECK int io_create_file(int dir_fd, const char *path, mode_t mode, const void *data, size_t len);

/* Makes a folder and any missing parents. */
MUST_CHECK int io_make_folders(const char *path, mode_t mode);

MUST_CHECK int io_set_nonblocking(int fd);

/* Closes every descriptor from `first` up, except those in `keep`. */
MUST_CHECK int io_close_others(int first, const int *keep, size_t keep_count);

/* One datagram with up to IO_MAX_FDS descriptors. */
MUST_CHECK int io_send_with_fds(int socket_fd, const void *data, size_t len, const int *fds, size_t fd_count);

/* Gives the datagram's length, or 0 at the end. Unused places in `fds` are -1. */
MUST_CHECK int io_receive_with_fds(int socket_fd, void *data, size_t len, int fds[IO_MAX_FDS]);
