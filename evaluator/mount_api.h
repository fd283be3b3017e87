/* The mount calls of Linux 5.12, spelt out because glibc has them only from 2.36. */
#pragma once

#include "common/scope.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/mount.h>
#include <sys/syscall.h>

enum {
    MOUNT_API_READ_ONLY = 1,
    MOUNT_API_NO_SUID = 2,
    MOUNT_API_NO_DEVICES = 4,

    MOUNT_API_CLONE = 1,
    MOUNT_API_FROM_DESCRIPTOR = 4,
    MOUNT_API_RECURSIVE = 0x8000,
};

/* A detached copy of the mounts at and beneath `path`. */
static inline int mount_api_copy(const char *path)
{
    return checked(syscall(SYS_open_tree, AT_FDCWD, path, MOUNT_API_CLONE | MOUNT_API_RECURSIVE | O_CLOEXEC));
}

static inline int mount_api_attach(int tree_fd, const char *path)
{
    return checked(syscall(SYS_move_mount, tree_fd, "", AT_FDCWD, path, MOUNT_API_FROM_DESCRIPTOR));
}

/* Adds restrictions to a mount and all beneath it, and keeps those that they have. */
static inline int mount_api_restrict(int dir_fd, const char *path, uint64_t restrictions)
{
    uint64_t attributes[4] = {restrictions};
    return checked(syscall(SYS_mount_setattr, dir_fd, path, AT_EMPTY_PATH | MOUNT_API_RECURSIVE, attributes,
                           sizeof attributes));
}
