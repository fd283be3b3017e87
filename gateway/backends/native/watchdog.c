#include "gateway/backends/native/watchdog.h"

#include "common/evaluator_layout.h"
#include "common/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

enum {
    MOST_PROCESSES = 65536
};

struct held {
    uint64_t private_bytes, shared_bytes;
};

/* The number after `label`, or -1. */
static int64_t number_after(const struct buf *text, const char *label)
{
    const char *found = strstr(buf_text(text), label);
    return found ? strtoll(found + strlen(label), NULL, 10) : -1;
}

/* False if the thread has gone, or hides the file. */
static bool add_held(int threads_fd, const char *thread, bool exact, struct held *held)
{
    AUTO_BUF struct buf text = buf_with_limit(MEGABYTE);
    char path[64];
    snprintf(path, sizeof path, "%.20s/%s", thread, exact ? "smaps_rollup" : "status");
    if (io_read_file(threads_fd, path, &text) < 0)
        return false;
    int64_t private_kb = number_after(&text, exact ? "\nPss_Anon:" : "\nRssAnon:");
    int64_t shared_kb = number_after(&text, exact ? "\nPss_Shmem:" : "\nRssShmem:");
    if (private_kb < 0 || shared_kb < 0)
        return false;
    held->private_bytes += (uint64_t)private_kb * 1024;
    held->shared_bytes += (uint64_t)shared_kb * 1024;
    return true;
}

static DIR *open_threads(long pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/task", pid);
    return opendir(path);
}

/* A process can end at any moment, so what can't be read isn't an error. */
static void add_children(long pid, struct buf *pids)
{
    char path[64];
    DIR *threads = open_threads(pid);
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
static struct held held_by(const struct buf *pids, bool exact)
{
    struct held held = {0};
    for (size_t i = 0; i < pids->len / sizeof(long); i++) {
        DIR *threads = open_threads(((const long *)(void *)pids->data)[i]);
        if (!threads)
            continue;
        /* Any living thread will do. The first may have ended while the others go on. */
        for (const struct dirent *thread; (thread = readdir(threads));)
            if (thread->d_name[0] != '.' &&
                ((exact && add_held(dirfd(threads), thread->d_name, true, &held)) ||
                 add_held(dirfd(threads), thread->d_name, false, &held)))
                break;
        closedir(threads);
    }
    return held;
}

static uint64_t scratch_bytes(long pid)
{
    char path[64];
    struct statfs scratch;
    snprintf(path, sizeof path, "/proc/%ld/root" INSIDE_WORKSPACE, pid);
    return statfs(path, &scratch) < 0 ? 0 : (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize;
}

/* Mapped shared memory may be the bundle, which is free, or scratch files, which mustn't count twice. */
static bool is_past(struct held held, uint64_t scratch, const struct memory_allowance *allowance)
{
    uint64_t shared =
        held.shared_bytes > allowance->bundle_bytes ? held.shared_bytes - allowance->bundle_bytes : 0;
    return held.private_bytes + (shared > scratch ? shared : scratch) > allowance->code_bytes;
}

int watchdog_is_past(int pidfd, const struct memory_allowance *allowance)
{
    char path[64];
    AUTO_BUF struct buf about_pidfd = buf_with_limit(MEGABYTE);
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", pidfd);
    int r = io_read_file(AT_FDCWD, path, &about_pidfd);
    long first = (long)number_after(&about_pidfd, "\nPid:");
    if (r < 0 || first <= 0)
        return r;

    AUTO_BUF struct buf pids = buf_with_limit(MOST_PROCESSES * sizeof first);
    buf_append(&pids, &first, sizeof first);
    for (size_t i = 0; i < pids.len / sizeof first; i++)
        add_children(((const long *)(void *)pids.data)[i], &pids);
    if (pids.error < 0)
        return pids.error;
    uint64_t scratch = scratch_bytes(first);
    return is_past(held_by(&pids, false), scratch, allowance) &&
           is_past(held_by(&pids, true), scratch, allowance);
}

int watchdog_check_kernel(void)
{
    return checked(access("/proc/thread-self/children", R_OK));
}
