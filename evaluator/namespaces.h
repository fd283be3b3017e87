/* Steps that both the template and each evaluator take in their new namespaces. */
#pragma once

#include "common/scope.h"

#include <sys/types.h>

/* Makes the process INSIDE_UID in the user namespace that it just entered. The ids are those that it had
 * before. */
MUST_CHECK int namespace_map_user(uid_t outer_uid, gid_t outer_gid);

/* Mounts this pid namespace's /proc. -EPERM where the one beneath is masked, as it is inside a container. */
MUST_CHECK int namespace_mount_proc(unsigned long extra_flags);

/* Makes the mount at dir_fd/path ("" for dir_fd itself) and all beneath it read-only. */
MUST_CHECK int namespace_make_read_only(int dir_fd, const char *path);
