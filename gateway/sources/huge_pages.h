/* Huge pages for a file in memory. With small ones, most of the time of writing, reading and freeing a large
 * input goes into the kernel's work on each page. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

/* Extends a memfd with a huge page of zeros at `at`, which is a multiple of its size and not before the
 * file's end. False if the kernel can't. The file may have been extended then too. */
bool huge_page_append(int fd, uint64_t at);
