/* Runs one statement in the extended query protocol, and streams its rows. Unlike libpq, it can have some
 * columns sent in binary and the rest as text. */
#pragma once

#include "gateway/sources/postgres/wire.h"

struct pg_portal {
    struct pg_wire wire;
    const PGresult *shape; /* the columns that the rows must have */
    const bool *is_binary; /* for each of them */
    bool is_described;
};

/* pg_wire_is_possible must hold. The portal is to be freed also if this fails. */
MUST_CHECK int pg_portal_open(struct pg_connection *connection, const struct pg_statement *statement,
                              const PGresult *shape, const bool *is_binary, struct pg_portal *out,
                              struct problem *problem);

/* Gives 1 with the fields of a DataRow message, and 0 once all rows have come. It fails as pg_query does. */
MUST_CHECK int pg_portal_next(struct pg_portal *portal, struct pg_fields *row, struct problem *problem);

void pg_portal_free(struct pg_portal *portal);
