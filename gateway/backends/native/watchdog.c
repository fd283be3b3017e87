#include "gateway/backends/native/watchdog.h"

#include "common/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_PROCESSES = 65536
};

/* The sum of the numbers after two labels in a file of /proc, or -1 if the process has gone or hides the
 * file. */
static int64_t read_sum(const char *path, const char *label, const char *other_label)
{
    AUTO_BUF struct buf text = buf_with_limit(MEGABYTE);
    if (io_read_file(AT_FDCWD, path, &text) < 0 || !strstr(buf_text(&text), label))
        return -1;
    const char *labels[] = {label, other_label};
    int64_t sum = 0;
    for (size_t i = 0; i < ARRAY_LEN(labels); i++) {
        const char *found = labels[i] ? strstr(text.data, labels[i]) : NULL;
        sum += found ? strtoll(found + strlen(labels[i]), NULL, 10) : 0;
    }
    return sum;
}

/* A process can end at any moment, so what can't be read isn't an error. */
static void add_children(long pid, struct buf *pids)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/task", pid);
    DIR *threads = opendir(path);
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

/* Resident memory counts a page for each process that shares it. The exact share is much slower to read. */
static uint64_t held_bytes(const long *pids, size_t count, bool exact)
{
    uint64_t total_kb = 0;
    for (size_t i = 0; i < count; i++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%ld/smaps_rollup", pids[i]);
        int64_t kb = exact ? read_sum(path, "\nPss_Anon:", "\nPss_Shmem:") : -1;
        snprintf(path, sizeof path, "/proc/%ld/status", pids[i]);
        if (kb < 0)
            kb = read_sum(path, "\nRssAnon:", "\nRssShmem:");
        total_kb += kb < 0 ? 0 : (uint64_t)kb;
    }
    return total_kb * 1024;
}

int watchdog_is_past(int pidfd, uint64_t limit_bytes)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", pidfd);
    long first = (long)read_sum(path, "\nPid:", NULL);
    if (first <= 0)
        return 0;

    AUTO_BUF struct buf pids = buf_with_limit(MOST_PROCESSES * sizeof first);
    buf_append(&pids, &first, sizeof first);
    for (size_t i = 0; i < pids.len / sizeof first; i++)
        add_children(((const long *)(void *)pids.data)[i], &pids);
    if (pids.error < 0)
        return pids.error;
    const long *all = (const long *)(void *)pids.data;
    size_t count = pids.len / sizeof first;
    return held_bytes(all, count, false) > limit_bytes && held_bytes(all, count, true) > limit_bytes;
}

int watchdog_check_kernel(void)
{
    return checked(access("/proc/thread-self/children", R_OK));
}
