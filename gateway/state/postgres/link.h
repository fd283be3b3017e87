/* One connection to the state's server. Statements are queued, and then cross in one round trip. Of the
 * state's modules, only this one knows libpq.
 *
 * The first failure sticks, and the link is then good only for link_close. */
#pragma once

#include "common/buf.h"
#include "gateway/state/database.h"

struct link;

/* Checks the URL, and appends the one to connect with. Gives what is wrong in words that quote none of it, or
 * NULL. Call it before threads read the environment. */
const char *link_prepare_url(const char *url, struct buf *out);

/* Needs one of `slots`, an eventfd semaphore, and gives it back after a failure. */
MUST_CHECK int link_open(const char *url, int slots, struct link **out, struct problem *problem);
void link_close(struct link *link);

/* `sql` is in the state's dialect. The first compiles it once, so it must outlast the link. */
void link_queue(struct link *link, const char *sql, const struct sql_value *values);
void link_queue_once(struct link *link, const char *sql, const struct sql_value *values);

/* Sends what is queued, and waits for the answers. Gives the last statement's number of rows. */
int link_exchange(struct link *link);

/* Of that statement. Text lasts until the next exchange, or for a number until that column is read again. */
struct sql_value link_value(struct link *link, int row, int column);

/* For the rest of its life; the link is not used again. */
void link_allow_long_waits(struct link *link);

struct link_failure {
    char text[256];   /* empty if there is none */
    char sqlstate[6]; /* empty unless the server refused a statement */
    const char *sql;  /* that statement, if link_queue had it */
};

const struct link_failure *link_failure(const struct link *link);

/* After a statement was refused: rolls back and runs this one, come what may. The failure stays. */
void link_last_word(struct link *link, const char *sql, const struct sql_value *values);

/* Between uses: false if it has failed, holds much memory, or was ended by the server. */
bool link_is_reusable(const struct link *link);
