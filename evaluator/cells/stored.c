/* Turns the text and blobs of a SQL result into Arrow's arrays. sluis/tables/table.py has their format. */
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "evaluator/cells/cells.h"

int cells_append_stored(struct cells_array *array, size_t count, const uint8_t *tags, const uint64_t *sizes,
                        const char *heap, size_t heap_len)
{
    if (count > array->capacity - array->length)
        return -ENOSPC;
    int64_t *offsets = array->values;
    char *text = array->text;
    size_t index = array->length, at = 0;
    if (index == 0)
        offsets[0] = 0;
    int64_t offset = offsets[index];
    for (size_t row = 0; row < count; row++, offsets[++index] = offset) {
        if (!tags[row]) {
            array->validity[index / 8] &= (uint8_t) ~(1U << index % 8);
            array->null_count++;
            continue;
        }
        size_t size = le64toh(sizes[row]), left = heap_len - at;
        if (size >= left)
            return -EINVAL;
        /* A copy of a fixed size takes no call. */
        if (size <= CELLS_PADDING && left >= CELLS_PADDING)
            memcpy(text + offset, heap + at, CELLS_PADDING);
        else
            memcpy(text + offset, heap + at, size);
        offset += (int64_t)size;
        at += size + 1;
    }
    array->length = index;
    return 0;
}
