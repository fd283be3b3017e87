/* A login session's cgroup is shared and isn't the user's to divide, but systemd hands out one that is. */
#include "gateway/backends/cgroups/tree.h"

#include "common/clock.h"
#include "common/io.h"
#include "gateway/base/crypto.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    SYSTEMD_TIMEOUT_MS = 10000,
    BUSCTL_FIRST_WORDS = 4,
    BUSCTL_MAX_WORDS = 32
};

/* Runs busctl against the system's manager for root, and against the user's own for anyone else. */
static int ask_systemd(const char *const *request, size_t count, struct buf *answer)
{
    if (access("/run/systemd/system", F_OK) < 0)
        return -ENOENT;
    char runtime_folder[48];
    snprintf(runtime_folder, sizeof runtime_folder, "XDG_RUNTIME_DIR=/run/user/%u", geteuid());
    const char *argv[BUSCTL_MAX_WORDS + 1] = {"/usr/bin/env", runtime_folder, "busctl",
                                              geteuid() == 0 ? "--system" : "--user"};
    if (BUSCTL_FIRST_WORDS + count > BUSCTL_MAX_WORDS)
        return -E2BIG;
    memcpy(argv + BUSCTL_FIRST_WORDS, request, count * sizeof *request);
    int r = child_capture(argv, SYSTEMD_TIMEOUT_MS, answer);
    return r > 0 ? -EPERM : r;
}

/* By asking, since only some versions and managers mark a delegated cgroup with an attribute. */
bool cgroup_is_undelegated_unit(const char *folder)
{
    const char *suffix = strrchr(folder, '.');
    bool is_service = suffix && strcmp(suffix, ".service") == 0;
    if (!is_service && (!suffix || strcmp(suffix, ".scope") != 0))
        return false;
    const char *const request[] = {
        "get-property", "org.freedesktop.systemd1", "/org/freedesktop/systemd1/unit/self",
        is_service ? "org.freedesktop.systemd1.Service" : "org.freedesktop.systemd1.Scope", "Delegate"};
    AUTO_BUF struct buf answer = buf_with_limit(MEGABYTE);
    return ask_systemd(request, ARRAY_LEN(request), &answer) == 0 &&
           strcmp(buf_text(&answer), "b false\n") == 0;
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
    char id[9], unit[48], pid[16];
    int r = crypto_random_hex(id, sizeof id);
    if (r < 0)
        return r;
    snprintf(unit, sizeof unit, "sluis-%s.scope", id);
    snprintf(pid, sizeof pid, "%d", getpid());

    /* clang-format off */
    const char *const request[] = {
        "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail",
        "3", "PIDs", "au", "1", pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
        "0"};
    /* clang-format on */
    AUTO_BUF struct buf answer = buf_with_limit(MEGABYTE);
    r = ask_systemd(request, ARRAY_LEN(request), &answer);
    return r < 0 ? r : await_move(unit);
}
