#include "gateway/sessions/session_run.h"

#include "gateway/base/timestamp.h"
#include "gateway/base/wait.h"
#include "gateway/run/fetcher.h"
#include "gateway/sessions/session_save.h"

#include <poll.h>
#include <stdio.h>

static uint64_t longest_run_ms(const struct run *run)
{
    return run->limits.fetch_timeout_ms + run->limits.timeout_ms + 60 * MS_PER_SECOND;
}

static bool is_kept(const struct run_request *request, const char *name)
{
    return !request_has_input(request, name) && !request_drops_input(request, name);
}

static bool keeps_any_input(const struct run_request *request, const struct bundle *bundle)
{
    for (size_t i = 0; i < bundle->input_count; i++)
        if (is_kept(request, bundle->inputs[i].name))
            return true;
    return false;
}

static int count_kept_inputs(struct run *run, const struct bundle *bundle, struct problem *problem)
{
    size_t count = run->request.input_count;
    run->session.input_bytes = bundle->fetched.bytes;
    for (const struct bundle_input *input = bundle->inputs; input < bundle->inputs + bundle->input_count;
         input++) {
        if (!is_kept(&run->request, input->name))
            continue;
        run->session.input_bytes += input->staged.bytes;
        count++;
    }
    if (count <= REQUEST_MAX_INPUTS)
        return 0;
    problem_invalid(problem, "A session keeps at most %d inputs.", REQUEST_MAX_INPUTS);
    return problem_hint(problem,
                        "Name earlier inputs in drop_inputs, or use one's name again to replace it.");
}

static int recall(struct session_run *in_session, struct problem *problem)
{
    struct run *run = in_session->run;
    struct session_memory *memory = in_session->memory;
    struct session_access access =
        session_begin(in_session->sessions, run->key, memory->id, TRANSACTION_UNSYNCED);
    const struct stored_session *session = &access.session;
    /* It need only last until count_run touches it, and most do so without a write. */
    if (session->expires_ms <
        timestamp_now_ms() + (int64_t)(run->limits.queue_timeout_ms + longest_run_ms(run)))
        session_touch(&access, longest_run_ms(run));
    if (session_end(&access, 0, problem) < 0)
        return PROBLEM;
    if (memory->runs != session->runs) {
        session_memory_drop_evaluator(&in_session->sessions->host->cache, memory);
        bundle_free(&memory->bundle);
        memory->runs = session->runs;
    }
    memory->owes_inputs_lost |= session->has_inputs && memory->bundle.input_count == 0;
    run->session = (struct run_session){.is_found = true,
                                        .keeps_variables = session->keeps_variables,
                                        .workspace_bytes = session_quota_bytes(run->key)};
    /* The session still holds that data, even if its key's mark was cleared. */
    if (session->confidential_source[0] && !run->batch.flow.confidential_source &&
        !(run->batch.flow.confidential_source = arena_text(&run->arena, session->confidential_source)))
        return problem_no_memory(problem);
    return count_kept_inputs(run, &memory->bundle, problem);
}

int session_run_begin(struct session_run *in_session, const struct sessions *sessions, struct run *run,
                      struct problem *problem)
{
    if (run_is_results_only(run)) {
        problem_set(problem, PROBLEM_DENIED,
                    "The source '%s' is results-only, so it can't be used in a session.",
                    run->batch.flow.results_only[0]->name);
        return problem_hint(problem, "Send the request without session_id.");
    }
    *in_session = (struct session_run){sessions, run, .callers_cancel_fd = run->cancel_fd};
    if (session_lock(sessions, run->key, run->request.session_id, &in_session->lock, problem) < 0)
        return PROBLEM;
    in_session->memory = session_cache_take(&sessions->host->cache, run->request.session_id, run->key->name);
    int cancel_fd =
        in_session->memory ? wait_cancel_on(in_session->memory->closing_fd, POLLIN, run->cancel_fd) : -ENOMEM;
    if (cancel_fd < 0)
        return problem_set(problem, PROBLEM_INTERNAL, "Can't take up the session: %s.", strerror(-cancel_fd));
    run->cancel_fd = cancel_fd;
    return recall(in_session, problem);
}

struct session_access session_run_resume(const struct session_run *in_session, enum transaction_kind kind)
{
    struct session_access access =
        session_begin(in_session->sessions, in_session->run->key, in_session->memory->id, kind);
    if (access.is_found && access.session.runs != in_session->memory->runs)
        transaction_fail(&access.transaction,
                         "a session's lock was lost, and another gateway has used it since");
    return access;
}

struct new_scopes {
    struct session_access *access;
    size_t stored_count; /* of the entries, which come first */
};

static int count_entry(void *count, const struct provenance_entry *entry)
{
    (void)entry;
    ++*(size_t *)count;
    return 0;
}

static int store_if_new(void *context, const struct provenance_entry *entry)
{
    struct new_scopes *scopes = context;
    if (scopes->stored_count > 0)
        scopes->stored_count--;
    else
        session_store_add_scope(&scopes->access->transaction, scopes->access->session.id,
                                &(struct stored_scope){entry->source, entry->record_id, entry->scope});
    return 0;
}

static void add_provenance(struct session_access *access, struct run *run, const struct batch *batch)
{
    struct new_scopes scopes = {.access = access};
    int r = provenance_each(&access->provenance, count_entry, &scopes.stored_count);
    provenance_add_batch(&access->provenance, batch);
    session_note_confidential(access);
    session_touch(access, longest_run_ms(run));
    if (!access->is_found)
        return;
    if (r < 0 || provenance_each(&access->provenance, store_if_new, &scopes) < 0)
        transaction_fail(&access->transaction, "a session's provenance is too large to keep");
    provenance_free(&run->provenance);
    run->provenance = session_take_provenance(access);
}

static int store_provenance(void *context, const struct batch *batch, struct problem *problem)
{
    const struct session_run *in_session = context;
    struct session_access access = session_run_resume(in_session, TRANSACTION_UNSYNCED);
    add_provenance(&access, in_session->run, batch);
    return session_end(&access, 0, problem);
}

/* Stores the run and its provenance before the session gets the data or the code, so that a crash can't hide
 * either. It needs no sync: a power cut ends the evaluator too, and a save syncs all that came before it. */
static int count_run(struct session_run *in_session, struct problem *problem)
{
    struct run *run = in_session->run;
    struct session_access access = session_run_resume(in_session, TRANSACTION_UNSYNCED);
    struct stored_session *session = &access.session;
    session->runs++;
    session->has_inputs =
        run->request.input_count > 0 || keeps_any_input(&run->request, &in_session->memory->bundle);
    add_provenance(&access, run, &run->batch);
    workspace_store_list(&access.transaction, in_session->memory->id, &in_session->saved);
    if (session_end(&access, 0, problem) < 0)
        return PROBLEM;
    run->session.number = in_session->memory->runs = session->runs;
    run->session.workspace_before = run->session.workspace_after = file_list_hash(&in_session->saved);
    return 0;
}

static int read_saved_file(const struct session_run *in_session, const char *path, struct buf *out,
                           struct problem *problem)
{
    struct stored_content content = {0};
    struct session_access access = session_run_resume(in_session, TRANSACTION_READ);
    workspace_store_open_file(&access.transaction, in_session->memory->id, path, &content, out);
    if (session_end(&access, 0, problem) < 0)
        return PROBLEM;
    int r = workspace_store_read_rest(in_session->sessions->host->store, &content, out, problem);
    if (r == -ESTALE)
        return problem_set(problem, PROBLEM_NOT_FOUND,
                           "The session was closed or changed while its files were read.");
    return journal_conceal(r, problem);
}

static int send_workspace(void *context, struct bundle_sender *sender, struct problem *problem)
{
    struct session_run *in_session = context;
    const struct file_list *given = &in_session->memory->workspace, *saved = &in_session->saved;
    for (size_t i = 0; i < given->count; i++)
        if (!session_has_version(saved, &given->files[i]))
            bundle_send_workspace_file(sender, given->files[i].path, NULL);
    for (const struct stored_file *file = saved->files; file < saved->files + saved->count; file++) {
        if (session_has_version(given, file))
            continue;
        AUTO_BUF struct buf content = buf_with_limit(SESSION_FILE_MAX_BYTES);
        if (read_saved_file(in_session, file->path, &content, problem) < 0)
            return PROBLEM;
        bundle_send_workspace_file(sender, file->path, &content);
    }
    return 0;
}

static bool has_saved_files(const struct session_memory *memory, const struct file_list *saved)
{
    return memory->last_files_were_saved && session_has_versions(&memory->workspace, saved);
}

static int run_code(struct session_run *in_session, struct problem *problem)
{
    const struct sessions *sessions = in_session->sessions;
    struct session_memory *memory = in_session->memory;
    struct run *run = in_session->run;
    const struct bundle_extras extras = {&sessions->policy->evaluator.lint, send_workspace, in_session};
    const struct fetcher fetcher = {sessions->broker, sessions->policy, &memory->bundle, store_provenance,
                                    in_session};
    run->session.evaluator_has_saved_files = has_saved_files(memory, &in_session->saved);
    memory->evaluator->has_finished = memory->last_files_were_saved = false;
    if (bundle_send(&memory->bundle, run, memory->evaluator, &extras, problem) < 0 ||
        run_follow(run, memory->evaluator, &fetcher, problem) < 0)
        return PROBLEM;
    fetched_files_release(&memory->bundle.fetched, &run->output.released);
    if (!run->session.keeps_variables || !run->output.job_is_parked || run->seen.out_of_memory) {
        session_memory_drop_evaluator(&sessions->host->cache, memory);
        run->session.ends_variables = run->session.keeps_variables;
    }
    int r = session_run_save(in_session, problem);
    memory->last_files_were_saved = r == 0 && memory->evaluator && !run->session.why_unsaved;
    return r;
}

static void weigh(struct session_memory *memory, const struct run *run)
{
    uint64_t said = run->output.parked.held_bytes, most = memory->bundle.allowance.code_bytes;
    memory->held_bytes = 0;
    for (size_t i = 0; i < memory->bundle.input_count; i++)
        memory->held_bytes += memory->bundle.inputs[i].staged.bytes;
    /* The evaluator has its own copy of the inputs. */
    if (memory->evaluator)
        memory->held_bytes += run->batch.budget.used_bytes + (said < most ? said : most);
}

/* A reload may have tightened the key's limits, or added the first confidential source. */
static bool is_past_limits(const struct session_memory *memory, const struct key *key,
                           struct backend *backend)
{
    const struct evaluator_shape *shape = &memory->evaluator->shape;
    return shape->separation < backend_separation(backend) || shape->cpus > key->limits.cpus ||
           shape->processes > key->limits.processes || shape->scratch_mb > key->limits.scratch_mb ||
           memory->bundle.allowance.code_bytes > key->max_limits.memory_mb * MEGABYTE;
}

int session_run_compute(struct session_run *in_session, struct problem *problem)
{
    struct session_cache *cache = &in_session->sessions->host->cache;
    struct session_memory *memory = in_session->memory;
    struct run *run = in_session->run;
    if (memory->evaluator &&
        (evaluator_has_ended(memory->evaluator) || is_past_limits(memory, run->key, cache->backend)))
        session_memory_drop_evaluator(cache, memory);
    bool is_new = !memory->evaluator;
    memory->owes_variables_lost |= run->session.keeps_variables && is_new && memory->runs > 0;
    run->session.variables_lost = memory->owes_variables_lost;
    run->session.inputs_lost = memory->owes_inputs_lost;
    if (is_new &&
        backend_take(cache->backend, run->key, NULL, run->standing, &memory->evaluator, problem) < 0)
        return PROBLEM;
    int r = count_run(in_session, problem);
    if (r < 0 && !is_new)
        return r;
    if (r == 0) {
        bundle_take_inputs(&memory->bundle, run);
        r = run_code(in_session, problem);
    }
    if (r < 0)
        session_memory_drop_evaluator(cache, memory);
    else if (!run->seen.caller_left)
        memory->owes_variables_lost = memory->owes_inputs_lost = false;
    weigh(memory, run);
    return r == 0 && run->seen.caller_left ? run_cancelled(problem) : r;
}

void session_run_end(struct session_run *in_session)
{
    struct run *run = in_session->run;
    if (!in_session->lock.database)
        return;
    struct problem problem;
    struct session_access access =
        session_begin(in_session->sessions, run->key, run->request.session_id, TRANSACTION_UNSYNCED);
    access.session.expires_ms = 0;
    session_touch(&access, 0);
    /* If this fails, the session only lasts longer than it should. */
    if (session_end(&access, 0, &problem) < 0 && problem.code == PROBLEM_NOT_FOUND)
        session_cache_close(&in_session->sessions->host->cache, run->request.session_id);
    if (run->cancel_fd != in_session->callers_cancel_fd)
        close(run->cancel_fd);
    run->cancel_fd = in_session->callers_cancel_fd;
    if (in_session->memory)
        session_cache_give_back(&in_session->sessions->host->cache, in_session->memory);
    file_list_free(&in_session->saved);
    database_release(&in_session->lock);
}
