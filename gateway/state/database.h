/* One of the state's databases, in SQLite or in PostgreSQL. Threads, processes and, in PostgreSQL, machines
 * may share it.
 *
 * SQL is written in what the two have in common, with ?1 for a parameter and the types INTEGER, TEXT and BLOB
 * in capitals. Texts sort in byte order. */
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
    const char *name;  /* it is the file NAME.db, or the schema sluis_NAME */
    const char *title; /* "the audit log" */
    /* Scripts, and then NULL. The first makes version 1 out of nothing, and each other the next version. A
     * change of the tables or of a field's meaning needs a new one; a released one never changes. */
    const char *const *migrations;
    bool syncs_each_commit; /* else a commit in SQLite outlives the process at once, and a power cut later */
};

enum database_access {
    DATABASE_CREATE,  /* makes what is missing, and migrates an older format */
    DATABASE_EXISTING /* does neither, since gateways of an earlier release may be using it */
};

/* Every failure here is audit_unavailable, with a detail that is for the operator alone. */
MUST_CHECK int database_open(const struct state_place *state, const struct database_format *format,
                             enum database_access access, struct database **out, struct problem *problem);
void database_close(struct database *database);

/* Syncs what was committed, so that no request has to wait for that. Call it every second or so, from one
 * thread. */
MUST_CHECK int database_tidy(struct database *database, struct problem *problem);

/* Empties SQLite's journal, which may still hold what was deleted. False if another process is in the way. */
bool database_scrub(struct database *database);

/* A number that one thread of one process holds at a time, outside any transaction. It is free again once
 * that process ends, or loses its connection to PostgreSQL. Starts zeroed. */
struct database_claim {
    struct database *database; /* NULL unless it is held */
    int64_t number;
    int handle; /* the engine's */
};

/* -EAGAIN, with no problem, if another holds it. `number` is from 0 to 2^60. */
MUST_CHECK int database_claim(struct database *database, int64_t number, struct database_claim *out,
                              struct problem *problem);
void database_release(struct database_claim *claim);

/* The first failure sticks: later statements do nothing and give no rows, and transaction_end reports it. */
struct transaction {
    struct database *database;
    void *inner; /* the engine's */
    char failure[256];
};

enum transaction_kind {
    TRANSACTION_READ, /* sees one snapshot */
    TRANSACTION_WRITE /* no other writer runs from its first query until it ends */
};

struct transaction transaction_begin(struct database *database, enum transaction_kind kind);

/* Commits, or after a failure rolls back. If PostgreSQL's answer is lost, it fails though it may have
 * committed. */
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
 * it. `sql` must last as long as the database, and `values` has one item for each of its ?1, ?2 and so on. A
 * change with no RETURNING may be put off, so that only a later call finds its failure. */
bool transaction_run(struct transaction *transaction, const char *sql, const struct sql_value *values);

/* The same, for a SELECT whose rows may be too many to hold in memory. */
bool transaction_scan(struct transaction *transaction, const char *sql, const struct sql_value *values);
bool transaction_next_row(struct transaction *transaction);

/* A column of the current row. Text lasts until the next row; NULL reads as "" and as 0. */
struct sql_value transaction_column(const struct transaction *transaction, int index);

/* `to` is an array, and takes as much of the text as fits. */
#define COPY_COLUMN(to, transaction, index) \
    snprintf(to, sizeof(to), "%s", transaction_column(transaction, index).text)

struct batched_write {
    const void *item;
    struct batched_write *next;
    struct problem *problem;
    int result;
    bool is_done;
};

/* Writes `item` in one transaction with those of the other threads that are waiting, so that they share a
 * commit. All callers on one database must give the same `write`. */
MUST_CHECK int database_write_batched(struct database *database,
                                      void (*write)(struct transaction *, const struct batched_write *first),
                                      const void *item, struct problem *problem);
