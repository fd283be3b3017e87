#include "gateway/sources/postgres/cells.h"

#include "gateway/sources/postgres/instants.h"
#include "gateway/sources/postgres/wire.h"

#include <math.h>

enum {
    NUMBER_MAX_LEN = 63
};

enum pg_storage pg_storage_of(const char *type, bool may_be_binary)
{
    static const struct {
        const char *type;
        enum pg_storage as_text, at_best;
    } known[] = {
        {"int2", PG_AS_INTEGER, PG_FROM_INT2},
        {"int4", PG_AS_INTEGER, PG_FROM_INT4},
        {"int8", PG_AS_INTEGER, PG_FROM_INT8},
        {"oid", PG_AS_INTEGER, PG_FROM_OID},
        {"bool", PG_AS_BOOLEAN, PG_FROM_BOOL},
        {"float4", PG_AS_REAL, PG_AS_REAL}, /* in binary, 0.1 would widen to 0.10000000149011612 */
        {"float8", PG_AS_REAL, PG_FROM_FLOAT8},
        {"bytea", PG_AS_BLOB, PG_FROM_BYTEA},
        {"timestamptz", PG_AS_INSTANTS, PG_AS_INSTANTS},
        {"timestamptz[]", PG_AS_INSTANTS, PG_AS_INSTANTS},
    };
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        if (strcmp(known[i].type, type) == 0)
            return may_be_binary ? known[i].at_best : known[i].as_text;
    return PG_AS_TEXT;
}

static bool put_number(struct table_writer *writer, size_t column, bool is_real, const char *value,
                       size_t len)
{
    char text[NUMBER_MAX_LEN + 1], *end = NULL;
    if (len == 0 || len > NUMBER_MAX_LEN)
        return false;
    memcpy(text, value, len);
    text[len] = '\0';
    if (is_real)
        table_put_real(writer, column, strtod(text, &end));
    else
        table_put_integer(writer, column, strtoll(text, &end, 10));
    return end == text + len;
}

static bool put_blob(struct table_writer *writer, size_t column, const char *value, size_t len)
{
    AUTO_FREE char *text = strndup(value, len);
    unsigned char *bytes = text ? PQunescapeBytea((const unsigned char *)text, &len) : NULL;
    if (!bytes)
        return false;
    table_put_bytes(writer, column, TABLE_BLOB, bytes, len);
    PQfreemem(bytes);
    return true;
}

static bool put_instants(struct table_writer *writer, size_t column, const char *value, size_t len)
{
    AUTO_FREE char *text = strndup(value, len);
    AUTO_BUF struct buf in_utc = buf_with_limit(2 * (size_t)PG_MESSAGE_MAX_MB * MEGABYTE);
    if (!text || pg_instants_to_utc(text, &in_utc) < 0)
        return false;
    table_put_bytes(writer, column, TABLE_TEXT, buf_text(&in_utc), in_utc.len);
    return true;
}

/* In text every NaN is alike, whatever its sign and its payload. */
static double real_at(const char *value)
{
    uint64_t bits = pg_number_at(value, sizeof bits);
    double real;
    memcpy(&real, &bits, sizeof real);
    return isnan(real) ? (double)NAN : real;
}

bool pg_put_cell(struct table_writer *writer, size_t column, enum pg_storage storage, const char *value,
                 size_t len)
{
    static const uint8_t fixed_len[PG_FROM_BYTEA + 1] = {
        [PG_AS_BOOLEAN] = 1, [PG_FROM_BOOL] = 1, [PG_FROM_INT2] = 2,  [PG_FROM_INT4] = 4,
        [PG_FROM_OID] = 4,   [PG_FROM_INT8] = 8, [PG_FROM_FLOAT8] = 8};
    if (fixed_len[storage] && len != fixed_len[storage])
        return false;
    switch (storage) {
    case PG_AS_TEXT:
    case PG_FROM_BYTEA:
        table_put_bytes(writer, column, storage == PG_AS_TEXT ? TABLE_TEXT : TABLE_BLOB, value, len);
        return true;
    case PG_AS_INTEGER:
    case PG_AS_REAL:
        return put_number(writer, column, storage == PG_AS_REAL, value, len);
    case PG_AS_BOOLEAN:
        table_put_integer(writer, column, value[0] == 't');
        return value[0] == 't' || value[0] == 'f';
    case PG_AS_BLOB:
        return put_blob(writer, column, value, len);
    case PG_AS_INSTANTS:
        return put_instants(writer, column, value, len);
    case PG_FROM_INT2:
        table_put_integer(writer, column, (int16_t)pg_number_at(value, sizeof(int16_t)));
        return true;
    case PG_FROM_INT4:
        table_put_integer(writer, column, (int32_t)pg_number_at(value, sizeof(int32_t)));
        return true;
    case PG_FROM_INT8:
        table_put_integer(writer, column, (int64_t)pg_number_at(value, sizeof(int64_t)));
        return true;
    case PG_FROM_OID:
        table_put_integer(writer, column, (uint32_t)pg_number_at(value, sizeof(uint32_t)));
        return true;
    case PG_FROM_BOOL:
        table_put_integer(writer, column, value[0]);
        return value[0] == 0 || value[0] == 1;
    case PG_FROM_FLOAT8:
        table_put_real(writer, column, real_at(value));
        return true;
    }
    return false;
}
