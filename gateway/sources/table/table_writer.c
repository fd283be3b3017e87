#include "gateway/sources/table/table_writer.h"

enum {
    BATCH_ROWS = 65536,
    BATCH_BYTES = 4 << 20,
    SPARE_BYTES = 1 << 20,
    CELL_BYTES = 1 + sizeof(uint64_t),
    HEAP_MAX_BYTES = 1 << 30
};

static void emit(struct table_writer *writer, const void *data, size_t len)
{
    if (writer->error == 0 && len > 0)
        writer->error = writer->sink.write(writer->sink.context, data, len);
}

static void emit_padded(struct table_writer *writer, const void *data, size_t len)
{
    static const char zeros[8];
    emit(writer, data, len);
    emit(writer, zeros, -len % sizeof zeros);
}

static void emit_number(struct table_writer *writer, uint64_t number)
{
    uint64_t encoded = htole64(number);
    emit(writer, &encoded, sizeof encoded);
}

static void emit_text(struct table_writer *writer, const char *text)
{
    emit_number(writer, strlen(text));
    emit_padded(writer, text, strlen(text));
}

static void emit_head(struct table_writer *writer, const struct table_column *columns)
{
    emit(writer, "SLUIST01", 8);
    emit_number(writer, writer->column_count);
    for (size_t i = 0; i < writer->column_count; i++) {
        emit_text(writer, columns[i].name);
        emit_text(writer, columns[i].declared_type);
    }
}

static void emit_batch(struct table_writer *writer)
{
    emit_number(writer, writer->rows);
    for (size_t i = 0; i < writer->column_count; i++) {
        struct table_cells *cells = &writer->columns[i];
        struct buf *heap = &cells->heap;
        emit_number(writer, heap->len);
        emit_padded(writer, cells->tags, writer->rows);
        emit(writer, cells->values, writer->rows * sizeof *cells->values);
        emit_padded(writer, heap->data, heap->len);
        /* Otherwise every column could come to keep room for its largest cell. */
        if (heap->capacity > 2 * heap->len + SPARE_BYTES / writer->column_count)
            buf_free(heap);
        buf_truncate(heap, 0);
    }
    writer->rows = writer->bytes = 0;
}

int table_writer_new(const struct table_column *columns, size_t count, struct table_sink sink,
                     struct table_writer **out)
{
    if (count == 0 || count > BATCH_BYTES / CELL_BYTES)
        return -EINVAL;
    struct table_writer *writer = malloc(sizeof *writer + count * sizeof *writer->columns);
    if (!writer)
        return -ENOMEM;
    size_t fitting = BATCH_BYTES / CELL_BYTES / count;
    size_t capacity = fitting < BATCH_ROWS ? fitting : BATCH_ROWS;
    *writer = (struct table_writer){.sink = sink, .column_count = count, .row_capacity = capacity};
    for (struct table_cells *cells = writer->columns; cells < writer->columns + count; cells++) {
        *cells = (struct table_cells){.values = malloc((capacity + TABLE_PREFETCHED_ROWS) * CELL_BYTES),
                                      .heap = buf_with_limit(HEAP_MAX_BYTES)};
        if (cells->values)
            cells->tags = (uint8_t *)(cells->values + capacity);
        else
            writer->error = -ENOMEM;
    }

    emit_head(writer, columns);
    int r = writer->error;
    if (r < 0)
        table_writer_free(writer);
    else
        *out = writer;
    return r;
}

void table_writer_free(struct table_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < writer->column_count; i++) {
        buf_free(&writer->columns[i].heap);
        free(writer->columns[i].values);
    }
    free(writer);
}

int table_end_row(struct table_writer *writer)
{
    writer->rows++;
    writer->bytes += writer->column_count * CELL_BYTES;
    if (writer->rows == writer->row_capacity || writer->bytes >= BATCH_BYTES)
        emit_batch(writer);
    return writer->error;
}

int table_finish(struct table_writer *writer)
{
    if (writer->rows > 0)
        emit_batch(writer);
    emit_number(writer, 0);
    return writer->error;
}
