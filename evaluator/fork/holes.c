/* Imports leave small free blocks all over the template's heaps. A job that allocated from those would copy a
 * page for nearly every object. With the holes filled, its objects lie together on a few new pages. */
#include "common/scope.h"

#include <malloc.h>
#include <stdint.h>

#pragma GCC visibility push(default)
void *PyObject_Malloc(size_t bytes);

/* Call it with the interpreter's lock held. What it allocates is never used or freed. */
void sluis_fill_holes(void);
#pragma GCC visibility pop

enum {
    BLOCK_STEP = 16,
    LARGEST_PYTHON_BLOCK = 512,
    LARGEST_CACHED_BLOCK = 1032,
    LARGEST_HEAP_BLOCK = 64 * 1024,
    /* So many bytes in a row come only from a pool that was empty. */
    EMPTY_POOL_BYTES = 8192,
    /* Another allocator may never show the end of its holes. */
    MOST_BYTES = 32 * 1024 * 1024
};

static void fill_python_pools(void)
{
    size_t left = MOST_BYTES;
    for (size_t bytes = BLOCK_STEP; bytes <= LARGEST_PYTHON_BLOCK; bytes += BLOCK_STEP) {
        uintptr_t next = 0;
        for (size_t in_a_row = 0; in_a_row < EMPTY_POOL_BYTES && left >= bytes; left -= bytes) {
            uintptr_t block = (uintptr_t)PyObject_Malloc(bytes);
            in_a_row = block == next ? in_a_row + bytes : 0;
            next = block + bytes;
        }
    }
}

static void fill_c_heap(void)
{
    static void *volatile block;
    malloc_trim(0);
    uintptr_t top = (uintptr_t)sbrk(0) - mallinfo2().keepcost;
    size_t left = MOST_BYTES;
    for (size_t bytes = LARGEST_HEAP_BLOCK + 8; bytes > BLOCK_STEP && bytes <= left;
         bytes = bytes > 2 * LARGEST_CACHED_BLOCK ? bytes / 2 + 4 : bytes - BLOCK_STEP)
        while (bytes <= left && (block = malloc(bytes)) && (uintptr_t)block < top)
            left -= bytes;
}

void sluis_fill_holes(void)
{
    fill_python_pools();
    fill_c_heap();
}
