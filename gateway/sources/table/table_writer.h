/* Writes rows in Sluis's columnar format, which the evaluator reads without parsing cell by cell.
 *
 * Numbers are little-endian, and "padded" means with zeros to a multiple of 8 bytes.
 *
 *     "SLUIST01"
 *     u64 column count
 *     for each column: u64 length, name (padded), u64 length, declared type (padded)
 *     batches, each:
 *         u64 row count; 0 ends the file
 *         for each column:
 *             u64 heap size, with its NULs and without its padding
 *             a u8 tag a row, from enum table_tag (padded)
 *             an 8-byte value a row: an int64, a float64, a text's or blob's length in bytes, or 0 for NULL
 *             the heap: each text or blob, followed by one NUL (padded)
 *
 * A batch has at least one row, and ends at 65536 rows or once it holds about 4 MB. Column names may repeat.
 */
#pragma once

#include "common/buf.h"

#include <endian.h>
#include <stdint.h>
#include <string.h>

enum {
    TABLE_PREFETCHED_ROWS = 32
};

enum table_tag {
    TABLE_NULL,
    TABLE_INTEGER,
    TABLE_REAL,
    TABLE_TEXT,
    TABLE_BLOB
};

struct table_column {
    const char *name;
    const char *declared_type;
};

/* Takes the file's next bytes. Gives 0 or a negative errno. */
struct table_sink {
    int (*write)(void *context, const void *data, size_t len);
    void *context;
};

/* One column of the batch so far. */
struct table_cells {
    uint8_t *tags;
    uint64_t *values;
    struct buf heap;
};

/* Its fields are here only so that a cell can be put without a call, which would cost more than the work. */
struct table_writer {
    struct table_sink sink;
    int error; /* the first failure, which stops all later output */
    size_t column_count;
    size_t rows, row_capacity, bytes; /* of the batch so far */
    struct table_cells columns[];
};

/* Writes the head of the file. There must be at least one column. */
MUST_CHECK int table_writer_new(const struct table_column *columns, size_t count, struct table_sink sink,
                                struct table_writer **out);
void table_writer_free(struct table_writer *writer);

static inline void table_put(struct table_writer *writer, size_t column, enum table_tag tag, uint64_t value)
{
    size_t row = writer->rows;
    uint64_t *place = &writer->columns[column].values[row];
    *place = htole64(value);
    /* A batch is larger than the processor's cache, and each row writes to many places in it. */
    __builtin_prefetch(place + TABLE_PREFETCHED_ROWS, 1);
    writer->columns[column].tags[row] = (uint8_t)tag;
}

/* Each row needs one of these four for every column. A failure is reported at the end of the row. */

static inline void table_put_null(struct table_writer *writer, size_t column)
{
    table_put(writer, column, TABLE_NULL, 0);
}

static inline void table_put_integer(struct table_writer *writer, size_t column, int64_t value)
{
    table_put(writer, column, TABLE_INTEGER, (uint64_t)value);
}

static inline void table_put_real(struct table_writer *writer, size_t column, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    table_put(writer, column, TABLE_REAL, bits);
}

static inline void table_put_bytes(struct table_writer *writer, size_t column, enum table_tag tag,
                                   const void *data, size_t len)
{
    table_put(writer, column, tag, len);
    writer->bytes += len + 1;
    int r = buf_append_with_nul(&writer->columns[column].heap, data, len);
    if (r < 0 && writer->error == 0)
        writer->error = r;
}

MUST_CHECK int table_end_row(struct table_writer *writer);
MUST_CHECK int table_finish(struct table_writer *writer);
