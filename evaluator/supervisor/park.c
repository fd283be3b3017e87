/* Between a session's runs its job is stopped. A stopped process can arrange to be woken, and only its parent
 * hears of that. So the job alone is kept, being the supervisor's child, and any later news of it ends the
 * evaluator. */
#include "evaluator/supervisor/supervisor.h"

#include "common/clock.h"
#include "common/io.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum {
    PATIENCE_MS = 500,
    /* Measuring takes longer than a small run, so it waits until the job may have changed by this much. */
    UNWEIGHED_PAGES = 256,
    /* In /proc/PID/stat, counted from the end of the name. */
    FAULTS_FIELD = 8
};

static void take_child_signal(const struct supervisor *supervisor, int wait_ms)
{
    struct pollfd signals = {.fd = supervisor->child_signals_fd, .events = POLLIN};
    struct signalfd_siginfo taken;
    if (poll(&signals, 1, wait_ms) > 0 && read(signals.fd, &taken, sizeof taken) < 0)
        return;
}

/* Gives 1 once it finds the same processes as the time before, all of which it killed then. */
static int kill_others(const struct supervisor *supervisor, struct buf *before)
{
    AUTO_BUF struct buf pids = usage_no_pids();
    int r = watch_list_processes(&pids);
    if (r < 0)
        return r;
    for (size_t i = 0; i < pids.len / sizeof(long); i++) {
        long pid = ((const long *)(void *)pids.data)[i];
        if (pid != supervisor->job_pid)
            kill((pid_t)pid, SIGKILL);
    }
    bool is_same = pids.len == before->len && memcmp(buf_text(&pids), buf_text(before), pids.len) == 0;
    buf_free(before);
    *before = buf_move(&pids);
    return is_same;
}

bool park_job(const struct supervisor *supervisor)
{
    AUTO_BUF struct buf seen = usage_no_pids();
    uint64_t deadline_ns = clock_deadline_ns(PATIENCE_MS);
    int status = 0, r = 0;
    take_child_signal(supervisor, 0);
    kill(-1, SIGSTOP);
    take_child_signal(supervisor, 1);
    /* A thread that waits for its child in vfork can't stop until that child has gone. */
    while ((r = waitpid(supervisor->job_pid, &status, WNOHANG | WUNTRACED)) == 0 &&
           clock_now_ns() < deadline_ns && kill_others(supervisor, &seen) >= 0)
        take_child_signal(supervisor, 1);
    if (r <= 0 || !WIFSTOPPED(status))
        return false;
    buf_truncate(&seen, 0);
    while ((r = kill_others(supervisor, &seen)) == 0 && clock_now_ns() < deadline_ns)
        continue;
    return r > 0;
}

bool park_is_broken(const struct supervisor *supervisor)
{
    take_child_signal(supervisor, 0);
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG | WUNTRACED | WCONTINUED | __WALL)) > 0)
        if (pid == supervisor->job_pid)
            return true;
    return pid < 0;
}

static const char *read_own(pid_t pid, const char *name, struct buf *text)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return io_read_file(AT_FDCWD, path, text) == 0 ? buf_text(text) : "";
}

static bool read_counters(pid_t pid, struct weight *out)
{
    AUTO_BUF struct buf status = buf_with_limit(MEGABYTE), sizes = status;
    const char *faults = strrchr(read_own(pid, "stat", &status), ')');
    char *resident = strchr(read_own(pid, "statm", &sizes), ' '), *shared = NULL;
    for (int field = 0; faults && field < FAULTS_FIELD; field++)
        faults = strchr(faults + 1, ' ');
    if (!faults || !resident)
        return false;
    out->faults = strtoull(faults, NULL, 10);
    out->resident_pages = strtoull(resident, &shared, 10);
    out->shared_pages = strtoull(shared, NULL, 10);
    return true;
}

static bool is_near(uint64_t before, uint64_t now)
{
    return llabs((long long)(now - before)) < UNWEIGHED_PAGES;
}

/* A fault may copy a page of the template, which leaves both sizes as they were. */
static bool is_close(const struct weight *before, const struct weight *now)
{
    return before->bytes > 0 && is_near(before->faults, now->faults) &&
           is_near(before->resident_pages, now->resident_pages) &&
           is_near(before->shared_pages, now->shared_pages);
}

uint64_t park_held_bytes(struct supervisor *supervisor)
{
    struct weight now = {0};
    if (!read_counters(supervisor->job_pid, &now) || !is_close(&supervisor->weight, &now)) {
        AUTO_BUF struct buf pids = usage_no_pids();
        long pid = supervisor->job_pid;
        buf_append(&pids, &pid, sizeof pid);
        now.bytes = usage_held_bytes(&pids);
        supervisor->weight = now;
    }
    return supervisor->weight.bytes + watch_scratch_bytes();
}
