#include "gateway/api/connections.h"

#include "common/clock.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

struct connection {
    LIST_ENTRY(connection) place;
    int socket_fd;
    atomic_uint_fast64_t deadline_ns;
};

void connections_init(struct connections *connections)
{
    *connections = (struct connections){.lock = PTHREAD_MUTEX_INITIALIZER};
}

struct connection *connections_add(struct connections *connections, int socket_fd, uint64_t allowed_ms)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        shutdown(socket_fd, SHUT_RDWR);
        return NULL;
    }
    connection->socket_fd = socket_fd;
    connection_allow_time(connection, allowed_ms);
    pthread_mutex_lock(&connections->lock);
    LIST_INSERT_HEAD(&connections->open, connection, place);
    pthread_mutex_unlock(&connections->lock);
    return connection;
}

void connections_remove(struct connections *connections, struct connection *connection)
{
    if (!connection)
        return;
    pthread_mutex_lock(&connections->lock);
    LIST_REMOVE(connection, place);
    pthread_mutex_unlock(&connections->lock);
    free(connection);
}

void connection_allow_time(struct connection *connection, uint64_t ms)
{
    if (connection)
        connection->deadline_ns = ms == CONNECTION_NO_DEADLINE ? UINT64_MAX : clock_deadline_ns(ms);
}

void connections_close_late(struct connections *connections)
{
    uint64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&connections->lock);
    for (struct connection *each = LIST_FIRST(&connections->open); each; each = LIST_NEXT(each, place))
        if (each->deadline_ns <= now_ns)
            shutdown(each->socket_fd, SHUT_RDWR);
    pthread_mutex_unlock(&connections->lock);
}
