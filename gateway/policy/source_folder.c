/* A folder source's part of the policy. */
#include "gateway/base/path.h"
#include "gateway/policy/sections.h"

void folder_source_read(struct reader *reader, struct node node, struct source *source)
{
    source->folder = reader_path(reader, reader_required(reader, node, "path"));
    reader_guard_file(reader, source->folder, "folder", node);
    struct buf *guarded = &reader->guarded_files;
    if (reader_status(reader) == 0)
        ((struct guarded_file *)(void *)(guarded->data + guarded->len))[-1].is_folder_source = true;
}

static int refuse_if_held(const struct source *source, const struct guarded_file *file,
                          struct problem *problem)
{
    if (file->is_folder_source || !file->path || !path_lies_in(file->path, source->folder))
        return 0;
    problem_set(problem, PROBLEM_INVALID_POLICY, "%s: %s holds %s (%s).", source->where, source->folder,
                file->what, file->path);
    return problem_hint(problem, "Callers could read it. Offer a folder that has only their files.");
}

int policy_check_folders(const struct policy *policy, const char *state_folder, struct problem *problem)
{
    const struct guarded_file state = {.path = state_folder, .what = "the state"};
    int r = 0;
    for (const struct source *source = policy->sources; source < policy->sources + policy->source_count;
         source++)
        for (size_t i = 0; r == 0 && source->type == SOURCE_FOLDER && i <= policy->guarded_file_count; i++)
            r = refuse_if_held(source, i < policy->guarded_file_count ? &policy->guarded_files[i] : &state,
                               problem);
    return r;
}
