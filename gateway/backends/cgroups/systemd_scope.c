/* A login session's cgroup is shared and isn't the user's to divide, but systemd hands out one that is. */
#include "gateway/backends/cgroups/tree.h"

#include "common/clock.h"
#include "common/io.h"
#include "gateway/base/crypto.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

enum {
    SYSTEMD_TIMEOUT_MS = 10000
};

bool cgroup_is_undelegated_unit(const char *folder)
{
    const char *suffix = strrchr(folder, '.');
    if (!suffix || (strcmp(suffix, ".service") != 0 && strcmp(suffix, ".scope") != 0))
        return false;
    /* Older versions leave no mark that a user can read. But outside the user's own manager, only delegation
     * lets a user write to a unit. */
    if (geteuid() != 0 && !strstr(folder, "/user@"))
        return false;
    return getxattr(folder, "user.delegate", NULL, 0) < 0 &&
           getxattr(folder, "trusted.delegate", NULL, 0) < 0;
}

static int await_move(const char *unit)
{
    for (uint64_t deadline_ns = clock_deadline_ns(SYSTEMD_TIMEOUT_MS); clock_now_ns() < deadline_ns;
         usleep(2000)) {
        AUTO_BUF struct buf memberships = buf_with_limit(MEGABYTE);
        int r = io_read_file(AT_FDCWD, "/proc/self/cgroup", &memberships);
        if (r < 0 || strstr(buf_text(&memberships), unit))
            return r;
    }
    return -ETIMEDOUT;
}

int cgroup_enter_systemd_scope(void)
{
    char id[9], unit[48], pid[16], runtime_folder[48];
    int r = access("/run/systemd/system", F_OK) < 0 ? -ENOENT : crypto_random_hex(id, sizeof id);
    if (r < 0)
        return r;
    snprintf(unit, sizeof unit, "sluis-%s.scope", id);
    snprintf(pid, sizeof pid, "%d", getpid());
    snprintf(runtime_folder, sizeof runtime_folder, "XDG_RUNTIME_DIR=/run/user/%u", geteuid());

    /* clang-format off */
    const char *argv[] = {
        "/usr/bin/env", runtime_folder, "busctl", geteuid() == 0 ? "--system" : "--user", "--quiet", "call",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail",
        "3", "PIDs", "au", "1", pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
        "0", NULL};
    /* clang-format on */
    AUTO_BUF struct buf output = buf_with_limit(MEGABYTE);
    r = child_capture(argv, SYSTEMD_TIMEOUT_MS, &output);
    return r == 0 ? await_move(unit) : r < 0 ? r : -EPERM;
}
