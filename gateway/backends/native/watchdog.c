#include "gateway/backends/native/watchdog.h"

#include "common/evaluator_layout.h"
#include "common/io.h"

#include <fcntl.h>
#include <stdio.h>

/* A process can end at any moment, so what can't be read isn't an error. */
static void add_children(long pid, struct buf *pids)
{
    char path[64];
    DIR *threads = usage_open_threads(pid);
    if (!threads)
        return;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        AUTO_BUF struct buf children = buf_with_limit(MEGABYTE);
        snprintf(path, sizeof path, "%.20s/children", thread->d_name);
        if (io_read_file(dirfd(threads), path, &children) < 0 || !children.data)
            continue;
        char *next = children.data;
        for (long child; (child = strtol(next, &next, 10)) > 0;)
            buf_append(pids, &child, sizeof child);
    }
    closedir(threads);
}

int watchdog_is_past(int pidfd, const struct memory_allowance *allowance)
{
    char path[64];
    AUTO_BUF struct buf about_pidfd = buf_with_limit(MEGABYTE);
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", pidfd);
    int r = io_read_file(AT_FDCWD, path, &about_pidfd);
    long first = (long)usage_number_after(buf_text(&about_pidfd), "\nPid:");
    if (r < 0 || first <= 0)
        return r;

    AUTO_BUF struct buf pids = usage_no_pids();
    buf_append(&pids, &first, sizeof first);
    for (size_t i = 0; i < pids.len / sizeof first; i++)
        add_children(((const long *)(void *)pids.data)[i], &pids);
    if (pids.error < 0)
        return pids.error;
    snprintf(path, sizeof path, "/proc/%ld/root" INSIDE_WORKSPACE, first);
    return usage_is_past(&pids, usage_of_file_system(path), allowance);
}

int watchdog_check_kernel(void)
{
    return checked(access("/proc/thread-self/children", R_OK));
}
