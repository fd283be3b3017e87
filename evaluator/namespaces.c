#include "evaluator/namespaces.h"

#include "common/evaluator_layout.h"
#include "common/io.h"
#include "evaluator/mount_api.h"

#include <fcntl.h>
#include <sys/statvfs.h>

int namespace_map_user(uid_t outer_uid, gid_t outer_gid)
{
    int r = io_write_setting(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (r == 0)
        r = io_write_setting(AT_FDCWD, "/proc/self/uid_map", "%d %u 1", INSIDE_UID, outer_uid);
    if (r == 0)
        r = io_write_setting(AT_FDCWD, "/proc/self/gid_map", "%d %u 1", INSIDE_UID, outer_gid);
    return r;
}

int namespace_mount_proc(unsigned long extra_flags)
{
    /* The kernel wants the same access-time flags as the /proc that is already there. */
    struct statvfs beneath;
    if (statvfs("/proc", &beneath) < 0)
        return negative_errno();
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | extra_flags;
    flags |= beneath.f_flag & ST_NODIRATIME ? MS_NODIRATIME : 0;
    flags |= beneath.f_flag & ST_NOATIME ? MS_NOATIME : beneath.f_flag & ST_RELATIME ? 0 : MS_STRICTATIME;
    return checked(mount("proc", "/proc", "proc", flags, NULL));
}

int namespace_make_read_only(int dir_fd, const char *path)
{
    return mount_api_restrict(dir_fd, path, MOUNT_API_READ_ONLY | MOUNT_API_NO_SUID);
}
