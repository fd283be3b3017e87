/* The tables and columns that the role can read. Once the role has passed its check, the policy lists them.
 */
#pragma once

#include "gateway/sources/postgres/connection.h"

MUST_CHECK int pg_tables_read(struct pg_connection *connection, PGresult **out, struct problem *problem);

/* Adds "tables" to an open object. NULL stands for none. */
void pg_tables_write(const PGresult *tables, struct json_writer *writer);

/* Names them in the hint. If not all fit, those that `sql` mentions come first. */
void pg_tables_hint(const PGresult *tables, const char *sql, struct problem *problem);
