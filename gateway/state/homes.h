/* Which replica holds each session's variables and inputs, and where the living replicas are. It is part of
 * the store of sessions. */
#pragma once

#include "gateway/state/database.h"

struct replica {
    char id[33]; /* new at each start */
    char url[320];
    char pin[48]; /* of its TLS key, or empty */
};

/* Others count it as living for `for_ms`. Without a URL it is no session's home. */
void homes_announce(struct transaction *transaction, const struct replica *replica, int64_t for_ms);

bool homes_is_living(struct transaction *transaction, const struct replica *replica);

/* Finds only a living home of a session of this credential. */
bool homes_find(struct transaction *transaction, const char *credential, const char *session_id,
                struct replica *out);
void homes_claim(struct transaction *transaction, const char *credential, const char *session_id,
                 const struct replica *replica);
