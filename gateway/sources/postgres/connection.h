/* One connection, on which no call blocks past its bounds and no message outgrows a limit. */
#pragma once

#include "gateway/base/crypto.h"
#include "gateway/sources/postgres/request.h"

#include <libpq-fe.h>

#define AUTO_RESULT AUTO(pg_clear)

enum {
    PG_MESSAGE_HEAD_BYTES = 5,
    PG_MESSAGE_MAX_MB = 16,
    PG_MAX_PREPARED = 32
};

/* What libpq may be holding for a connection. */
struct pg_holdings {
    uint64_t largest_bytes; /* of the results and notices of this transaction */
    uint64_t relayed_bytes; /* in this transaction, either way */
    uint64_t claimed_bytes;
    struct buffer_claim claim;
    /* Since it connected, the bytes that came as no row, error or notice. libpq keeps some kinds for good. */
    uint64_t stray_bytes;
};

/* The gateway's questions to the catalog take longer to plan than to run, so they stay prepared. Their
 * answers are never kept. */
struct pg_prepared {
    bool is_possible; /* no pooler stands between, which could swap the session */
    bool is_wanted;   /* for the statements that come now */
    size_t count;
    struct sha256_hex digests[PG_MAX_PREPARED];
};

struct pg_connection {
    PGconn *libpq;
    struct permit *permit;   /* while it is in use */
    int server_fd, relay_fd; /* see connection.c */
    const struct fetch_bounds *bounds;
    struct pg_holdings holdings;
    struct pg_prepared prepared;
    const struct staged_input *input; /* that rows are being copied to, or NULL */
    struct buf *tree;                 /* takes the last parse tree among the notices, unless it is NULL */
    const char *rules;                /* pg_shadows.json, if this transaction is under rules */
    struct buf search_path;           /* then the role's own, with the shadows first */
    bool is_running;                  /* the server may be at work on a statement */
    bool must_close;                  /* libpq keeps a large buffer, or has missed a change of setting */
    bool is_role_known;               /* the role has passed its check on this connection */
    bool watches_client;              /* the server takes client_connection_check_interval */
    bool is_compiling;                /* pg_compile has started and not succeeded */
    char sqlstate[6];                 /* of the last failure; empty unless the server reported it */
    int error_position;               /* in the statement, in characters from 1; 0 if the server gave none */
    bool failed_in_function;
};

static inline void pg_clear(PGresult **result)
{
    PQclear(*result);
    *result = NULL;
}

/* The problem for a failed wait on the server. */
int pg_wait_problem(int error, const struct fetch_bounds *bounds, struct problem *problem);

/* Takes over `libpq`, also when it fails. */
MUST_CHECK int pg_connection_new(PGconn *libpq, struct pg_connection **out, struct problem *problem);
void pg_connection_free(struct pg_connection *connection);

/* These enclose a transaction, for which libpq's buffers count towards the request's allowance. */
void pg_connection_enter(struct pg_connection *connection, const struct fetch_bounds *bounds);
void pg_connection_leave(struct pg_connection *connection);

/* An error from the server is invalid_sql with `sqlstate` set, and its detail may quote data. */

/* Runs the gateway's own commands, of which there may be several. */
MUST_CHECK int pg_command(struct pg_connection *connection, const char *sql, struct problem *problem);

/* Likewise, and gives the result of the last. */
MUST_CHECK int pg_command_result(struct pg_connection *connection, const char *sql, PGresult **out,
                                 struct problem *problem);

/* Has the server parse one statement and look its names up. Nothing is planned or run. */
MUST_CHECK int pg_parse(struct pg_connection *connection, const struct pg_statement *statement,
                        struct problem *problem);

/* Runs one statement whose whole result is within the limit of a message. */
MUST_CHECK int pg_query(struct pg_connection *connection, const struct pg_statement *statement,
                        PGresult **out, struct problem *problem);

/* Starts one statement. pg_next_row then gives 1 with each row, and 0 once all have come. */
MUST_CHECK int pg_start_rows(struct pg_connection *connection, const struct pg_statement *statement,
                             struct problem *problem);
MUST_CHECK int pg_next_row(struct pg_connection *connection, PGresult **row, struct problem *problem);

/* The rest is for wire.h and portal.h, which talk to the server past libpq. */

struct pg_server_error {
    const char *sqlstate, *message, *position; /* each NULL if the server gave none */
    bool has_context;
};

int pg_report_error(struct pg_connection *connection, const struct pg_server_error *error,
                    struct problem *problem);
int pg_message_too_large(struct problem *problem);
int pg_unreadable_answer(struct problem *problem);

/* Ends a statement that failed unseen by libpq. If the server doesn't answer, it counts as still running. */
void pg_learn_transaction_status(struct pg_connection *connection);

/* For `more` bytes, which bring a message to `message_bytes`. */
void pg_claim_buffers(struct pg_connection *connection, uint64_t more, uint64_t message_bytes);

/* Fails once there are too many. */
MUST_CHECK int pg_count_stray_bytes(struct pg_connection *connection, uint64_t more, struct problem *problem);

/* Each gives a negative errno on failure. The last two wait, and give the number of bytes, which may be 0. */
MUST_CHECK int pg_relay_to_server(struct pg_connection *connection);
MUST_CHECK int pg_relay_from_server(struct pg_connection *connection);
MUST_CHECK int pg_read_from_server(const struct pg_connection *connection, char *out, size_t room);
