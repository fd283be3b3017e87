/* Resources that a scope owns, and small macros that every module uses. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define MEGABYTE (1024ULL * 1024)

/* `unused` because clang doesn't count a cleanup as a use. */
#define AUTO(cleanup_function) __attribute__((cleanup(cleanup_function), unused))
#define AUTO_CLOSE AUTO(close_fd)
#define AUTO_FREE AUTO(free_pointer)

/* Closes *fd unless it is negative, and leaves errno as it was. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int move_fd(int *fd)
{
    int moved = *fd;
    *fd = -1;
    return moved;
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* -errno after a failed call. Never 0, so a failure can't pass for success. */
static inline int negative_errno(void)
{
    int error = -errno;
    return error < 0 ? error : -EIO;
}

/* Turns a system call's "-1 and errno" into a negative errno. */
static inline int checked(long result)
{
    return result < 0 ? negative_errno() : (int)result;
}
