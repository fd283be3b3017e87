#include "gateway/sources/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

/* Linux has it from 6.1. Unlike MADV_HUGEPAGE, it works on a memfd with the kernel's default settings. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

bool huge_page_append(int fd, uint64_t at)
{
    /* The range must lie within the file, have one page already, and be mapped at an aligned address. */
    const size_t reserved_bytes = 2 * (size_t)HUGE_PAGE_BYTES;
    if (pwrite(fd, "", 1, (off_t)(at + HUGE_PAGE_BYTES - 1)) != 1)
        return false;
    char *reserved = mmap(NULL, reserved_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        return false;
    char *page = reserved + -(uintptr_t)reserved % HUGE_PAGE_BYTES;
    bool is_huge =
        mmap(page, HUGE_PAGE_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, fd, (off_t)at) != MAP_FAILED &&
        madvise(page, HUGE_PAGE_BYTES, MADV_COLLAPSE) == 0;
    munmap(reserved, reserved_bytes);
    return is_huge;
}
