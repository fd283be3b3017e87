/* Binding a request's parameters to a statement. Each must have its match on the other side. */
#pragma once

#include "gateway/sources/sqlite/helper/database.h"

/* `request` is at the style of a CHECK or FETCH message, which must outlive the statement. */
MUST_CHECK int bind_params(sqlite3_stmt *statement, struct sql_reader *request, struct failure *failure);
