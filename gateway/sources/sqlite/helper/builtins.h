/* The functions and table-valued functions of SQLite that a caller's SQL may use. */
#pragma once

#include "gateway/sources/sqlite/helper/database.h"

bool builtins_has_function(const char *name);
bool builtins_is_fts5_function(const char *name);
bool builtins_has_table(const char *name);

/* Drops every virtual table module but the allowed ones and those in `needed`. Call it before the authorizer
 * is strict: the first use of a module asks for rights that a caller doesn't have. */
MUST_CHECK int builtins_keep_modules(sqlite3 *db, const char *const *needed, size_t count,
                                     struct failure *failure);
