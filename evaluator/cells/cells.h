/* libsluis-cells.so has the loops that touch every byte of a delimited file. The runtime calls it from
 * sluis/tables/cells.py, inside the job, and keeps every rule about what a cell means.
 *
 * Text is UTF-8. "Joined" cells each end with a NUL, which their length includes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CELLS_EXPORT __attribute__((visibility("default")))

enum {
    /* The loops move whole words, so some buffers need this many bytes past their content. */
    CELLS_PADDING = 32
};

struct cells_dialect {
    char separator;
    bool has_quotes, skips_spaces;
    size_t width;
    const char *header; /* `width` joined cells */
};

struct cells_span {
    uint32_t start, len;
};

/* Splits the regular rows from text[*at] on, and moves *at past them. Returns how many there are.
 *
 * A row is regular if it is well formed, has `width` cells, ends with a line break, and surely is neither
 * blank, nor the header again, nor several rows between two stray quotation marks.
 *
 * `text` has `len` bytes, under 2 GB, which end with CELLS_PADDING NULs. `spans` is scratch space, and
 * limits the number of cells. `columns` has `len` - *at bytes, and gets the joined cells of one column after
 * another. `ends` gets the offset at which each column ends. */
CELLS_EXPORT size_t cells_split_rows(const struct cells_dialect *dialect, const char *text, size_t len,
                                     size_t *at, struct cells_span *spans, size_t span_count, char *columns,
                                     size_t *ends);

struct cells_shape {
    uint64_t count, start, len, next, first_word;
};

/* Counts joined cells by their shapes, as sluis/tables/numerals.py defines those. Returns how many differ.
 *
 * `shapes` has `len` + CELLS_PADDING bytes, and gets them joined, in order of appearance. `found` has room
 * for one for each cell. */
CELLS_EXPORT size_t cells_count_shapes(const char *cells, size_t len, char *shapes,
                                       struct cells_shape *found);

/* An array in Arrow's layout, which is filled a batch at a time. */
struct cells_array {
    size_t length, capacity, null_count;
    uint8_t *validity;   /* starts with every bit set */
    void *values;        /* int64_t, double, or for text the `capacity` + 1 offsets, as int64_t */
    char *text;          /* as long as all joined cells, plus CELLS_PADDING */
    const char *missing; /* the joined cells that become nulls, none of which has a digit */
    size_t missing_len;
};

/* Each appends joined cells. -EINVAL is for a cell that isn't written plainly or doesn't fit the type, and
 * -ENOSPC for one past the capacity. A null is 0 among integers, and NaN among reals. */
CELLS_EXPORT int cells_append_integers(struct cells_array *array, const char *cells, size_t len);
CELLS_EXPORT int cells_append_reals(struct cells_array *array, const char *cells, size_t len);
CELLS_EXPORT int cells_append_text(struct cells_array *array, const char *cells, size_t len);

/* Appends one batch of a SQL result's column, whose cells are text, blobs or NULL. Its heap counts as joined
 * cells. -EINVAL is for a size that goes past the heap. */
CELLS_EXPORT int cells_append_stored(struct cells_array *array, size_t count, const uint8_t *tags,
                                     const uint64_t *sizes, const char *heap, size_t heap_len);

struct cells_summary {
    double sum, magnitude, least, greatest;
};

/* Takes the finite values into the summary. `magnitude` is the sum of their absolute values. */
CELLS_EXPORT void cells_summarise(struct cells_summary *summary, const double *values, size_t count);
