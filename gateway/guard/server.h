/* The guard's main loop: a thread for each connection, and a sweep for strays every few seconds. */
#pragma once

#include "gateway/guard/fleet.h"

enum connection_source {
    CONNECTIONS_BY_LISTENING,
    CONNECTIONS_FROM_PARENT /* as descriptors; the guard ends when the parent hangs up */
};

/* Returns after a signal to stop, once every container is removed. */
MUST_CHECK int server_run(struct fleet *fleet, int fd, enum connection_source source);
