#include "gateway/sources/folder/file_set.h"

#include "gateway/base/thread.h"
#include "gateway/sources/folder/paths.h"

#include <fcntl.h>
#include <stdlib.h>

enum {
    COPY_BYTES = 256 * 1024,
    COLUMN_MAX_BYTES = 255,
    READS_AT_ONCE = 8
};

struct file_matches {
    struct arena arena;
    struct buf files; /* of struct matched_file */
};

int file_is_absent(const struct source *source, const char *path, struct problem *problem)
{
    problem_set(problem, PROBLEM_DENIED, "The source '%s' has no file '%s'.", source->name, path);
    return problem_hint(
        problem, "The list of sources has its files. Names are case-sensitive, and links aren't offered.");
}

int file_has_changed(const char *path, struct problem *problem)
{
    problem_set(problem, PROBLEM_SOURCE_FAILED, "The file %s changed while it was read.", path);
    return problem_hint(problem, "Try again once it is written.");
}

static int read_params(struct json params, struct arena *arena, struct file_ask *ask, struct problem *problem)
{
    if (!params.text || (json_type(params) == JSON_OBJECT && json_count(params) == 0))
        return 0;
    struct json column = json_member(params, "file_column");
    if (json_type(column) == JSON_STRING && json_count(params) == 1 &&
        json_text(column, arena, &ask->file_column) == 0 && *ask->file_column &&
        strlen(ask->file_column) <= COLUMN_MAX_BYTES)
        return 0;
    return problem_invalid(problem,
                           "The params of a glob are {\"file_column\": NAME}, which adds a column with each "
                           "row's file. The name has 1 to %d bytes.",
                           COLUMN_MAX_BYTES);
}

static int approve_glob(const struct source *source, const struct source_ask *ask, struct arena *arena,
                        struct file_ask *out, struct problem *problem)
{
    /* Whether a glob is refused, for no match or for its size, would spell out the names letter by letter. */
    if (source->release) {
        problem_set(problem, PROBLEM_DENIED, "The source '%s' releases only results, so it takes no glob.",
                    source->name);
        return problem_hint(problem, "Name each file by its path.");
    }
    if (!pattern_read(ask->target, &out->pattern))
        return problem_invalid(problem, "A glob has at most %d bytes and %d parts.", PATTERN_MAX_BYTES,
                               PATTERN_MAX_PARTS);
    return read_params(ask->params, arena, out, problem);
}

int file_ask_approve(const struct source *source, bool offers_hidden_files, const struct source_ask *ask,
                     struct arena *arena, const struct approval **out, struct problem *problem)
{
    struct file_ask *approved = arena_array(arena, 1, sizeof *approved);
    if (!approved)
        return problem_no_memory(problem);
    approved->path = ask_for(ask, "path");
    if (approved->path && ask->params.text)
        return problem_invalid(problem, "A file takes no params.");
    if (folder_check_path(source, offers_hidden_files, ask->verb, ask->target, problem) < 0 ||
        (!approved->path && approve_glob(source, ask, arena, approved, problem) < 0))
        return PROBLEM;
    *out = (const struct approval *)approved;
    return 0;
}

static size_t count_of(const struct file_matches *matches)
{
    return matches->files.len / sizeof(struct matched_file);
}

static const struct matched_file *files_of(const struct file_matches *matches)
{
    return (const void *)matches->files.data;
}

static void file_matches_free(struct file_matches *matches)
{
    arena_free(&matches->arena);
    buf_free(&matches->files);
}

int file_matches_add(struct file_matches *matches, const char *path, const char *version,
                     struct problem *problem)
{
    if (count_of(matches) == FILE_SET_MAX_FILES) {
        problem_set(problem, PROBLEM_INPUT_TOO_LARGE, "The glob matches more than the limit of %d files.",
                    FILE_SET_MAX_FILES);
        return problem_hint(problem, "Narrow it, or split it over several inputs.");
    }
    struct matched_file file = {arena_text(&matches->arena, path), arena_text(&matches->arena, version)};
    return file.path && file.version && buf_append(&matches->files, &file, sizeof file) == 0
               ? 0
               : problem_no_memory(problem);
}

static int compare_files(const void *left, const void *right)
{
    return strcmp(((const struct matched_file *)left)->path, ((const struct matched_file *)right)->path);
}

static int find_sorted(const struct file_store *store, const struct file_ask *ask,
                       struct file_matches *matches, struct problem *problem)
{
    matches->files = buf_with_limit(FILE_SET_MAX_FILES * sizeof(struct matched_file));
    if (store->find(store->context, &ask->pattern, matches, problem) < 0)
        return PROBLEM;
    if (count_of(matches) > 1)
        qsort(matches->files.data, count_of(matches), sizeof(struct matched_file), compare_files);
    /* A listing that names a file twice would double its rows. */
    for (size_t i = 1; i < count_of(matches); i++)
        if (compare_files(files_of(matches) + i - 1, files_of(matches) + i) == 0)
            return file_has_changed(files_of(matches)[i].path, problem);
    return 0;
}

static int write_line(struct json_writer *writer, struct staged_input *input, struct problem *problem)
{
    AUTO_BUF struct buf line = buf_with_limit(MEGABYTE);
    if (json_finish(writer, &line) < 0 || buf_append_byte(&line, '\n') < 0)
        return problem_no_memory(problem);
    return staged_input_write(input, line.data, line.len, problem);
}

/* The file gives up its memory and its charge as it goes, so that no byte counts twice. */
static int move_bytes(struct staged_input *file, struct staged_input *input, struct problem *problem)
{
    AUTO_FREE char *chunk = malloc(COPY_BYTES);
    if (!chunk)
        return problem_no_memory(problem);
    for (uint64_t at = 0; at < file->bytes; at += COPY_BYTES) {
        size_t len = file->bytes - at < COPY_BYTES ? file->bytes - at : COPY_BYTES;
        if (staged_input_read(file, at, chunk, len) < 0 ||
            fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at, (off_t)len) < 0)
            return problem_set(problem, PROBLEM_INTERNAL, "The gateway can't hold the input.");
        atomic_fetch_sub(&file->budget->used_bytes, len);
        file->charged_bytes -= len;
        if (staged_input_write(input, chunk, len, problem) < 0)
            return PROBLEM;
    }
    return 0;
}

/* Each file is staged apart first, since a retry starts it again and its size is known only at its end. */
struct file_read {
    const struct file_store *store;
    const struct matched_file *match;
    struct input_budget *budget;
    pthread_t thread;
    bool has_thread, has_failed;
    struct staged_input file;
    struct problem problem;
};

static void *read_file(void *argument)
{
    struct file_read *read = argument;
    int r = staged_input_open(&read->file, read->budget, &read->problem);
    if (r == 0) {
        staged_input_forgo_hash(&read->file);
        r = read->store->read(read->store->context, read->match, &read->file, &read->problem);
    }
    read->has_failed = r < 0;
    return NULL;
}

static int add_file(struct file_read *read, struct staged_input *input, struct problem *problem)
{
    if (read->has_failed) {
        *problem = read->problem;
        return problem->code == PROBLEM_DENIED ? file_has_changed(read->match->path, problem) : PROBLEM;
    }
    input->redactions += read->file.redactions;
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_put_text(&writer, "path", read->match->path);
    json_put_text(&writer, "format", input_format_name(read->file.format));
    json_put_integer(&writer, "bytes", (int64_t)read->file.bytes);
    return write_line(&writer, input, problem) < 0 ? PROBLEM : move_bytes(&read->file, input, problem);
}

static void start_read(struct file_read *read, const struct file_store *store,
                       const struct matched_file *match, struct input_budget *budget)
{
    *read = (struct file_read){store, match, .budget = budget};
    read->has_thread = store->is_remote && thread_start(&read->thread, read_file, read) == 0;
    if (!read->has_thread)
        read_file(read);
}

/* A remote store's next files are read ahead, since each costs a round trip. */
static int add_files(const struct file_store *store, const struct file_matches *matches,
                     struct staged_input *input, struct problem *problem)
{
    size_t width = store->is_remote ? READS_AT_ONCE : 1, started = 0;
    AUTO_FREE struct file_read *reads = calloc(width, sizeof *reads);
    int r = reads ? 0 : problem_no_memory(problem);
    for (size_t done = 0; done < (r == 0 ? count_of(matches) : started); done++) {
        for (; r == 0 && started < count_of(matches) && started < done + width; started++)
            start_read(&reads[started % width], store, files_of(matches) + started, input->budget);
        struct file_read *read = &reads[done % width];
        if (read->has_thread)
            pthread_join(read->thread, NULL);
        if (r == 0)
            r = add_file(read, input, problem);
        staged_input_refund(&read->file);
    }
    return r;
}

/* If no file has changed by the end, there was a moment at which all were as they were read. */
static int confirm_unchanged(const struct file_store *store, const struct file_ask *ask,
                             const struct file_matches *before, struct problem *problem)
{
    AUTO(file_matches_free) struct file_matches after = {0};
    if (find_sorted(store, ask, &after, problem) < 0)
        return PROBLEM;
    for (size_t i = 0; i < count_of(before); i++) {
        const struct matched_file *was = files_of(before) + i;
        const struct matched_file *now =
            count_of(&after) ? bsearch(was, files_of(&after), count_of(&after), sizeof *was, compare_files)
                             : NULL;
        if (!now || strcmp(now->version, was->version) != 0)
            return file_has_changed(was->path, problem);
    }
    return 0;
}

int file_set_fetch(const struct file_store *store, const struct file_ask *ask, struct staged_input *input,
                   struct problem *problem)
{
    AUTO(file_matches_free) struct file_matches matches = {0};
    if (find_sorted(store, ask, &matches, problem) < 0)
        return PROBLEM;
    if (count_of(&matches) == 0) {
        problem_set(problem, PROBLEM_DENIED, "The source '%s' has no file that matches '%s'.",
                    store->source->name, ask->pattern.text);
        return problem_hint(problem, "The list of sources has its files. *, ? and [a-z] match within one "
                                     "name, and ** matches any folders. Case counts.");
    }
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    if (ask->file_column)
        json_put_text(&writer, "file_column", ask->file_column);
    if (write_line(&writer, input, problem) < 0 || add_files(store, &matches, input, problem) < 0)
        return PROBLEM;
    input->format = INPUT_FORMAT_FILES;
    staged_input_set_charset(input, store->encoding);
    return confirm_unchanged(store, ask, &matches, problem);
}
