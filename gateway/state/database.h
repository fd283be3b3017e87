/* One of the state's databases, which threads and processes may share. Only this module knows SQLite. */
#pragma once

#include "gateway/base/problem.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct database;

struct state_place {
    const char *folder;
    const char *url; /* of PostgreSQL, which then holds every database; or NULL. It is a secret. */
};

struct database_format {
    const char *file;  /* in the state folder */
    const char *title; /* "the audit log" */
    int version;       /* a change of the tables or of a field's meaning needs a new one, and a migration */
    const char *tables;
    bool syncs_each_commit; /* else a commit outlives the process at once, and a power cut only later */
};

enum database_access {
    DATABASE_CREATE, /* makes the folder and the file if they are missing */
    DATABASE_EXISTING
};

/* Every failure here is audit_unavailable, with a detail that is for the operator alone. */
MUST_CHECK int database_open(const struct state_place *state, const struct database_format *format,
                             enum database_access access, struct database **out, struct problem *problem);
void database_close(struct database *database);

/* Syncs what was committed, so that no request has to wait for that. Call it every second or so, from one
 * thread. */
MUST_CHECK int database_tidy(struct database *database, struct problem *problem);

/* Empties the journal, which may still hold what was deleted. False if another process is in the way. */
bool database_scrub(struct database *database);

/* The first failure sticks: later statements do nothing and give no rows, and transaction_end reports it. */
struct transaction {
    struct database *database;
    struct sqlite3_stmt *statement;
    bool holds_lock;
    char failure[160];
};

enum transaction_kind {
    TRANSACTION_READ,
    TRANSACTION_WRITE /* no other writer runs until it ends */
};

struct transaction transaction_begin(struct database *database, enum transaction_kind kind);

/* Commits, or after a failure rolls back. */
MUST_CHECK int transaction_end(struct transaction *transaction, struct problem *problem);

void transaction_fail(struct transaction *transaction, const char *why);

/* An integer if `text` is NULL. */
struct sql_value {
    const char *text;
    size_t len;
    int64_t integer;
    bool is_binary;
};

#define SQL_TEXT(string) ((struct sql_value){.text = (string), .len = strlen(string)})
#define SQL_BYTES(data, size) ((struct sql_value){.text = (data), .len = (size)})
#define SQL_BINARY(data, size) \
    ((struct sql_value){.text = (size) ? (data) : "", .len = (size), .is_binary = true})
#define SQL_INTEGER(number) ((struct sql_value){.integer = (int64_t)(number)})
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__})

/* Runs a statement as far as its first row, and gives whether there is one. That ends the statement before
 * it. `sql` must last as long as the database, and `values` has one item for each of its ?1, ?2 and so on. */
bool transaction_run(struct transaction *transaction, const char *sql, const struct sql_value *values);
bool transaction_next_row(struct transaction *transaction);

/* A column of the current row. Text lasts until the next row; NULL reads as "" and as 0. */
struct sql_value transaction_column(const struct transaction *transaction, int index);
