#include "gateway/sessions/session_save.h"

#include "gateway/base/timestamp.h"

/* Versions are compared by time as well as by hash: after a run that wasn't saved, an upload of the same
 * bytes must still replace what that run left. */
bool session_has_version(const struct file_list *list, const struct stored_file *file)
{
    const struct stored_file *listed = file_list_find(list, file->path);
    return listed && listed->modified_ms == file->modified_ms &&
           strcmp(listed->sha256.text, file->sha256.text) == 0;
}

bool session_has_versions(const struct file_list *list, const struct file_list *other)
{
    bool is_same = list->count == other->count;
    for (size_t i = 0; is_same && i < other->count; i++)
        is_same = session_has_version(list, &other->files[i]);
    return is_same;
}

/* NULL if the files that came back are all of the workspace, and can be saved. */
static const char *find_obstacle(struct run *run)
{
    const struct run_output *output = &run->output;
    uint64_t bytes = 0;
    if (output->phase != OUTPUT_DONE || output->failure.len > 0)
        return "the evaluator ended first";
    for (const struct returned_file *file = output->files.files;
         file < output->files.files + output->files.count; file++) {
        if (file->kind == FILE_OF_WORKSPACE && file->was_renamed)
            return "a file's name has a backslash, a control or reordering character, or invalid UTF-8";
        bytes += file->kind == FILE_OF_WORKSPACE ? file->content.len : 0;
    }
    if (!output->files.is_cut && bytes <= run->session.workspace_bytes)
        return NULL;
    const char *why =
        output->files.name_bytes > FILES_ALL_NAMES_MAX_BYTES
            ? arena_printf(&run->arena, "its files' paths together are past %d KB",
                           FILES_ALL_NAMES_MAX_BYTES / 1024)
            : arena_printf(
                  &run->arena,
                  "it is past its workspace_mb limit of %llu MB or past %d files, or a file can't be read",
                  run->session.workspace_bytes / MEGABYTE, EVALUATOR_MAX_FILES);
    return why ? why : "it is too large";
}

/* Gives the number of changes, and drops the files that are unchanged from the run's. `changes` has room for
 * every file that was saved or came back. */
static int list_changes(struct file_set *set, const struct file_list *saved, struct file_change *changes)
{
    AUTO_FREE bool *is_still_there = calloc(saved->count + 1, sizeof *is_still_there);
    if (!is_still_there)
        return -ENOMEM;
    int count = 0;
    bool was_cut = set->is_cut;
    for (size_t i = set->count; i-- > 0;) {
        const struct returned_file *returned = &set->files[i];
        struct stored_file file = {.path = returned->name.data,
                                   .bytes = (int64_t)returned->content.len,
                                   .modified_ms = timestamp_now_ms()};
        if (returned->kind != FILE_OF_WORKSPACE)
            continue;
        if (sha256_of(buf_text(&returned->content), returned->content.len, &file.sha256) < 0)
            return -ENOMEM;
        const struct stored_file *before = file_list_find(saved, file.path);
        if (before)
            is_still_there[before - saved->files] = true;
        if (before && strcmp(before->sha256.text, file.sha256.text) == 0)
            files_drop(set, i);
        else
            changes[count++] = (struct file_change){file, buf_text(&returned->content), before};
    }
    set->is_cut = was_cut;
    for (size_t i = 0; i < saved->count; i++)
        if (!is_still_there[i])
            changes[count++] = (struct file_change){saved->files[i], NULL, &saved->files[i]};
    return count;
}

/* If the lock was lost, another gateway may have taken an upload, which saving would overwrite. */
static void check_unchanged(const struct session_run *in_session, struct transaction *store)
{
    AUTO(file_list_free) struct file_list now = {0};
    workspace_store_list(store, in_session->memory->id, &now);
    if (!session_has_versions(&in_session->saved, &now))
        transaction_fail(store, "a session's lock was lost, and its files have changed since");
}

static int commit(struct session_run *in_session, struct workspace_draft *draft, struct problem *problem)
{
    struct session_memory *memory = in_session->memory;
    struct session_access access =
        session_run_resume(in_session, draft->count > 0 ? TRANSACTION_WRITE : TRANSACTION_READ);
    if (access.is_found) {
        check_unchanged(in_session, &access.transaction);
        workspace_draft_commit(draft, &access.transaction);
    }
    file_list_free(&memory->workspace);
    workspace_store_list(&access.transaction, memory->id, &memory->workspace);
    in_session->run->session.workspace_after = file_list_hash(&memory->workspace);
    if (!memory->evaluator)
        file_list_free(&memory->workspace);
    return session_end(&access, 0, problem);
}

int session_run_save(struct session_run *in_session, struct problem *problem)
{
    const struct sessions *sessions = in_session->sessions;
    struct run *run = in_session->run;
    struct file_set *set = &run->output.files;
    files_abandon(set);
    run->session.why_unsaved = find_obstacle(run);
    AUTO_FREE struct file_change *changes = calloc(set->count + in_session->saved.count + 1, sizeof *changes);
    int count = changes ? 0 : -ENOMEM;
    if (changes && !run->output.workspace_is_same)
        count = list_changes(set, &in_session->saved, changes);
    if (count < 0)
        return problem_no_memory(problem);

    struct workspace_draft draft = session_draft(sessions, run->key, in_session->memory->id, changes,
                                                 run->session.why_unsaved ? 0 : (size_t)count);
    /* The run's record goes first, so that a power cut leaves no file that the log doesn't account for. */
    int r = draft.count > 0 ? journal_sync(sessions->journal, problem) : 0;
    if (r == 0)
        r = journal_conceal(workspace_draft_write(&draft, problem), problem);
    if (r == 0)
        r = commit(in_session, &draft, problem);
    workspace_draft_end(&draft, r == 0);
    if (draft.refusal)
        run->session.why_unsaved = draft.refusal;

    /* Files past files_mb are left out of the reply, but they are already saved in the workspace. */
    set->limit_bytes = run->limits.files_mb * MEGABYTE;
    while (set->bytes > set->limit_bytes)
        files_drop(set, set->count - 1);
    return r;
}
