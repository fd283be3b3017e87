/* Puts the server's values in a table. */
#pragma once

#include "gateway/sources/table/table_writer.h"

#include <stdbool.h>

enum pg_storage {
    /* From the server's text. */
    PG_AS_TEXT,
    PG_AS_INTEGER,
    PG_AS_BOOLEAN,
    PG_AS_REAL,
    PG_AS_BLOB,
    PG_AS_INSTANTS,
    /* From its binary form. Each gives the same cell as the type's text does. */
    PG_FROM_INT2,
    PG_FROM_INT4,
    PG_FROM_INT8,
    PG_FROM_OID,
    PG_FROM_BOOL,
    PG_FROM_FLOAT8,
    PG_FROM_BYTEA
};

/* `type` is the name of the function that prints it, without "out". */
enum pg_storage pg_storage_of(const char *type, bool may_be_binary);

static inline bool pg_storage_is_binary(enum pg_storage storage)
{
    return storage >= PG_FROM_INT2;
}

/* False if the value is malformed, or there is no memory to convert it. It needn't end in a NUL. */
MUST_CHECK bool pg_put_cell(struct table_writer *writer, size_t column, enum pg_storage storage,
                            const char *value, size_t len);
