/* In a container the gateway can't see the cgroup or the processes, so it has the supervisor look. */
#include "evaluator/supervisor/supervisor.h"

#include "common/evaluator_layout.h"
#include "evaluator/oom_counter.h"

#include <sys/stat.h>

int watch_list_processes(struct buf *pids)
{
    if (access("/proc/1", F_OK) < 0)
        return negative_errno();
    DIR *proc = opendir("/proc");
    if (!proc)
        return negative_errno();
    for (const struct dirent *entry; (entry = readdir(proc));) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 1)
            buf_append(pids, &pid, sizeof pid);
    }
    closedir(proc);
    return pids->error;
}

uint64_t watch_scratch_bytes(void)
{
    static const char *const folders[] = {INSIDE_SCRATCH_FOLDERS};
    uint64_t bytes = 0;
    struct stat previous = {0}, status;
    /* A template's fork has one file system behind them all. */
    for (size_t i = 0; i < ARRAY_LEN(folders) && stat(folders[i], &status) == 0; previous = status, i++)
        bytes += status.st_dev == previous.st_dev ? 0 : usage_of_file_system(folders[i]);
    return bytes;
}

bool watch_is_needed(const struct evaluator_watch *watch)
{
    return watch->oom_counter || watch->memory.code_bytes || watch->processes;
}

int watch_find_excess(const struct supervisor *supervisor, enum evaluator_ending *excess)
{
    const struct evaluator_watch *watch = &supervisor->start.watch;
    AUTO_BUF struct buf pids = usage_no_pids();
    int r = watch->memory.code_bytes || watch->processes ? watch_list_processes(&pids) : 0;
    if (r < 0)
        return r;
    *excess = ENDED_BY_MEMORY;
    if ((watch->oom_counter && oom_counter_read(supervisor->fds[SUPERVISOR_OOM_COUNTER]) > 0) ||
        (watch->memory.code_bytes && usage_is_past(&pids, watch_scratch_bytes(), &watch->memory)))
        return 1;
    *excess = ENDED_BY_PROCESSES;
    return watch->processes && usage_thread_count(&pids) > watch->processes;
}
