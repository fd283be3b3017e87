#include "evaluator/generated.h"

#include "common/evaluator_layout.h"
#include "common/io.h"
#include "evaluator/filter.h"

#include <fcntl.h>
#include <stdio.h>

#define RELATIVE(path) (&(path)[1])

/* Libraries such as psutil and joblib need these to be there. */
static const char *const still_counters[] = {"cpuinfo", "loadavg", "meminfo", "stat", "uptime", "vmstat"};

static int add_still_counter(const char *name)
{
    AUTO_BUF struct buf text = buf_with_limit(16 * MEGABYTE);
    char path[64];
    snprintf(path, sizeof path, "/proc/%s", name);
    int r = io_read_file(AT_FDCWD, path, &text);
    snprintf(path, sizeof path, INSIDE_STILL_PROC "/%s", name);
    /* A service manager may hide it from the gateway too. */
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return io_create_file(AT_FDCWD, RELATIVE(path), 0444, buf_text(&text), text.len);
}

static int add_filter(enum filter_kind kind, const char *path)
{
    AUTO_CLOSE int fd = open(RELATIVE(path), O_WRONLY | O_CREAT | O_CLOEXEC, 0444);
    return fd < 0 ? negative_errno() : filter_export(kind, fd);
}

int generated_write(const char **failed_path)
{
    static const char *const folders[] = {INSIDE_EMPTY_FOLDER, INSIDE_STILL_PROC};
    static const char *const filter_paths[FILTER_KINDS] = {FILTER_PATHS};
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(folders); i++)
        r = io_make_folders(RELATIVE(*failed_path = folders[i]), 0755);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(still_counters); i++)
        r = add_still_counter(*failed_path = still_counters[i]);
    for (enum filter_kind kind = 0; r == 0 && kind < FILTER_KINDS; kind++)
        r = add_filter(kind, *failed_path = filter_paths[kind]);
    return r;
}
