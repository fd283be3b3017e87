#include "gateway/sources/staged_input.h"

#include "common/io.h"
#include "gateway/sources/file_hash.h"
#include "gateway/sources/huge_pages.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MOST_KEPT_DESCRIPTORS = 64
};

static const struct {
    const char *name, *extension;
} formats[] = {
    [INPUT_FORMAT_BYTES] = {"bytes", "bin"},   [INPUT_FORMAT_TEXT] = {"text", "txt"},
    [INPUT_FORMAT_JSON] = {"json", "json"},    [INPUT_FORMAT_JSONL] = {"jsonl", "jsonl"},
    [INPUT_FORMAT_CSV] = {"csv", "csv"},       [INPUT_FORMAT_TSV] = {"tsv", "tsv"},
    [INPUT_FORMAT_XLSX] = {"xlsx", "xlsx"},    [INPUT_FORMAT_XLS] = {"xls", "xls"},
    [INPUT_FORMAT_ODS] = {"ods", "ods"},       [INPUT_FORMAT_PARQUET] = {"parquet", "parquet"},
    [INPUT_FORMAT_TABLE] = {"table", "table"}, [INPUT_FORMAT_FILES] = {"files", "files"},
};

static int cannot_stage(struct problem *problem, int error)
{
    return problem_set(problem, PROBLEM_INTERNAL, "The gateway can't hold the input: %s.", strerror(-error));
}

int staged_input_open(struct staged_input *input, struct input_budget *budget, struct problem *problem)
{
    AUTO_CLOSE int fd = checked(memfd_create("sluis-input", MFD_CLOEXEC));
    if (fd < 0)
        return cannot_stage(problem, fd);
    struct file_hash *hash = file_hash_new(fd);
    if (!hash)
        return problem_no_memory(problem);
    *input = (struct staged_input){
        .rows = -1, .cache_age_ms = -1, .is_open = true, .fd = move_fd(&fd), .hash = hash, .budget = budget};
    return 0;
}

void staged_input_forgo_hash(struct staged_input *input)
{
    file_hash_free(input->hash);
    input->hash = NULL;
}

static int charge(struct staged_input *input, uint64_t len, struct problem *problem)
{
    struct input_budget *budget = input->budget;
    uint_fast64_t used = budget->used_bytes;
    while (used + len <= budget->limit_mb * MEGABYTE) {
        if (atomic_compare_exchange_weak(&budget->used_bytes, &used, used + len)) {
            input->charged_bytes += len;
            return 0;
        }
    }
    problem_set(problem, PROBLEM_INPUT_TOO_LARGE,
                "The inputs together are larger than the input_mb limit of %" PRIu64 " MB.",
                budget->limit_mb);
    return problem_hint(problem, "Ask for less: select fewer columns, filter the rows, or aggregate them.");
}

/* An input's start has small pages, so that a small input takes no more than its size. */
static void add_huge_pages(struct staged_input *input, size_t len)
{
    uint64_t at = input->bytes == 0 ? HUGE_PAGE_BYTES : input->bytes + -input->bytes % HUGE_PAGE_BYTES;
    for (; at < input->bytes + len && !input->lacks_huge_pages; at += HUGE_PAGE_BYTES)
        input->lacks_huge_pages = !huge_page_append(input->fd, at);
}

int staged_input_write(struct staged_input *input, const void *data, size_t len, struct problem *problem)
{
    struct input_budget *budget = input->budget;
    if (charge(input, len, problem) < 0)
        return PROBLEM;
    add_huge_pages(input, len);
    int r = io_write_all(input->fd, data, len);
    if (r == 0 && input->hash)
        r = file_hash_add(input->hash, data, len);
    if (r < 0)
        return cannot_stage(problem, r);
    input->bytes += len;
    if (budget->on_growth)
        budget->on_growth(budget->context);
    return 0;
}

int staged_input_restart(struct staged_input *input, struct problem *problem)
{
    if (input->hash) {
        struct file_hash *hash = file_hash_new(input->fd);
        if (!hash)
            return problem_no_memory(problem);
        file_hash_free(input->hash);
        input->hash = hash;
    }
    if (ftruncate(input->fd, 0) < 0 || lseek(input->fd, 0, SEEK_SET) < 0)
        return cannot_stage(problem, negative_errno());
    atomic_fetch_sub(&input->budget->used_bytes, input->charged_bytes);
    input->bytes = input->charged_bytes = 0;
    return 0;
}

void staged_input_set_charset(struct staged_input *input, const char *name)
{
    snprintf(input->charset, sizeof input->charset, "%s", name ? name : "");
}

int staged_input_finish(struct staged_input *input, struct problem *problem)
{
    int r = file_hash_finish(input->hash, &input->sha256);
    /* The rest of its last huge page is given back. */
    if (r == 0 && input->bytes > HUGE_PAGE_BYTES)
        r = checked(ftruncate(input->fd, (off_t)input->bytes));
    return r < 0 ? cannot_stage(problem, r) : 0;
}

int staged_input_charge(struct staged_input *input, struct input_budget *budget, struct problem *problem)
{
    input->budget = budget;
    return charge(input, input->bytes, problem);
}

int staged_input_share(const struct staged_input *input, struct staged_input *out, struct problem *problem)
{
    int fd = checked(fcntl(input->fd, F_DUPFD_CLOEXEC, 0));
    if (fd < 0)
        return cannot_stage(problem, fd);
    *out = *input;
    out->fd = fd;
    out->hash = NULL;
    out->budget = NULL;
    out->charged_bytes = 0;
    return 0;
}

int staged_input_read(const struct staged_input *input, uint64_t at, char *out, size_t len)
{
    if (!input->shelved)
        return pread(input->fd, out, len, (off_t)at) == (ssize_t)len ? 0 : -EIO;
    memcpy(out, input->shelved + at, len);
    return 0;
}

int staged_input_shelve(struct staged_input *input, struct problem *problem)
{
    if (charge(input, staged_input_paged_bytes(input->bytes) - input->bytes, problem) < 0)
        return PROBLEM;
    if (input->bytes > input->budget->limit_mb * MEGABYTE / MOST_KEPT_DESCRIPTORS)
        return 0;
    char *copy = malloc(input->bytes + 1);
    int r = copy ? staged_input_read(input, 0, copy, input->bytes) : -ENOMEM;
    input->shelved = copy;
    close_fd(&input->fd);
    return r < 0 ? cannot_stage(problem, r) : 0;
}

void staged_input_refund(struct staged_input *input)
{
    if (input->budget)
        atomic_fetch_sub(&input->budget->used_bytes, input->charged_bytes);
    input->charged_bytes = 0;
    staged_input_close(input);
}

struct staged_input staged_input_move(struct staged_input *input)
{
    struct staged_input moved = *input;
    moved.budget = NULL;
    input->hash = NULL;
    input->is_open = false;
    return moved;
}

void staged_input_close(struct staged_input *input)
{
    if (!input->is_open)
        return;
    input->is_open = false;
    staged_input_forgo_hash(input);
    free(input->shelved);
    input->shelved = NULL;
    close_fd(&input->fd);
}

const char *input_format_name(enum input_format format)
{
    return formats[format].name;
}

const char *input_format_extension(enum input_format format)
{
    return formats[format].extension;
}
