#include "evaluator/oom_counter.h"

#include "common/usage.h"

#include <fcntl.h>

int oom_counter_open(void)
{
    int of_cgroup_v2 = open("/sys/fs/cgroup/memory.events", O_RDONLY | O_CLOEXEC);
    return of_cgroup_v2 >= 0 ? of_cgroup_v2
                             : open("/sys/fs/cgroup/memory/memory.oom_control", O_RDONLY | O_CLOEXEC);
}

int64_t oom_counter_read(int fd)
{
    char text[1024] = "";
    return pread(fd, text, sizeof text - 1, 0) > 0 ? usage_number_after(text, "\noom_kill ") : -1;
}
