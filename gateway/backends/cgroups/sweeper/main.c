/* sluis-sweeper FOLDER...: waits for the end of its stdin, then removes these cgroup trees.
 * The gateway holds the other end, so this happens however the gateway ends, also by SIGKILL. */
#include "gateway/backends/cgroups/sweep.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

enum {
    PATIENCE_MS = 10000
};

int main(int argc, char **argv)
{
    /* A service manager signals all of a unit's processes, and this one has to be the last. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    char byte;
    while (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1)) > 0)
        continue;

    int exit_code = 0;
    for (int i = 1; i < argc; i++) {
        int r = cgroup_sweep_tree(argv[i], PATIENCE_MS);
        if (r < 0) {
            fprintf(stderr, "sluis: can't remove the cgroup %s: %s\n", argv[i], strerror(-r));
            exit_code = 1;
        }
    }
    return exit_code;
}
