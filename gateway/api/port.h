/* The gateway's port, which its HTTP doors share, and which outlasts a reload of the policy. One thread calls
 * these, unless one says otherwise. */
#pragma once

#include "gateway/api/api.h"
#include "gateway/api/listener.h"
#include "gateway/backends/worker.h"
#include "gateway/state/homes.h"

struct door;

struct port_setup {
    const struct door *const *doors; /* ends with NULL */
    bool has_tls;
    const char *advertised; /* the HOST:PORT at which other replicas reach it, or NULL */
};

struct port {
    struct port_setup setup;
    bool listens_on_loopback;
    struct replica self; /* without a URL if it isn't advertised */
    struct http_server *server;
    struct file_store *files;
    struct database *session_store;
    pthread_mutex_t large_parse_lock;

    pthread_mutex_t lock;      /* of the list below */
    struct generation *newest; /* the older ones follow, until their last requests have ended */

    /* Anyone can send requests without a key, so only so many get a record of their own. */
    atomic_int_fast64_t keyless_allowance;
    atomic_uint_fast64_t keyless_unrecorded;

    struct worker housekeeper; /* the state may hang, and signals mustn't wait for it */
    unsigned ticks;
    bool state_works;
    atomic_bool is_draining;
};

/* Takes over the listener's socket. `first` must outlast the port. */
MUST_CHECK int port_start(struct port *port, const struct port_setup *setup, struct pipeline *first,
                          struct listener *listener, struct problem *problem);

/* New requests go by this policy, which the port takes over. After a failure nothing has changed. One other
 * thread may call this and port_announce. */
MUST_CHECK int port_change_policy(struct port *port, struct policy *policy, struct problem *problem);

/* Tells other replicas that this one lives, and what its TLS key is. The port does so every second too. */
void port_announce(struct port *port);

/* From any thread. If it says no, the request is counted for a later record. */
bool port_may_record_keyless(struct port *port);

/* Never waits. Call it every second or so. */
void port_tick(struct port *port);

/* Takes no more requests. Gives the number that are still under way. */
size_t port_drain(struct port *port);

/* Cancels the requests that are left, and waits for them. */
void port_stop(struct port *port);
