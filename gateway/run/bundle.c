#include "gateway/run/bundle.h"

#include "common/evaluator_layout.h"
#include "gateway/base/names.h"

#include <stdio.h>
#include <string.h>

static struct input_file_name file_name_of(const struct bundle_input *input, enum input_format format)
{
    struct input_file_name name;
    snprintf(name.text, sizeof name.text, INSIDE_INPUTS "/%.*s.%s", NAME_MAX_LEN, input->name,
             input_format_extension(format));
    return name;
}

static void drop_inputs(struct bundle *bundle, const struct run_request *request)
{
    size_t kept = 0;
    for (struct bundle_input *input = bundle->inputs; input < bundle->inputs + bundle->input_count; input++) {
        if (!request_drops_input(request, input->name)) {
            bundle->inputs[kept++] = *input;
            continue;
        }
        if (input->is_known)
            bundle->dropped[bundle->dropped_count++] = file_name_of(input, input->sent_format);
        staged_input_close(&input->staged);
    }
    bundle->input_count = kept;
}

void bundle_take_inputs(struct bundle *bundle, struct run *run)
{
    drop_inputs(bundle, &run->request);
    for (struct batch_input *fetched = run->batch.inputs;
         fetched < run->batch.inputs + run->request.input_count; fetched++) {
        struct bundle_input *input = bundle->inputs;
        while (input < bundle->inputs + bundle->input_count && strcmp(input->name, fetched->spec->name) != 0)
            input++;
        if (input == bundle->inputs + bundle->input_count)
            bundle->inputs[bundle->input_count++] = (struct bundle_input){0};
        snprintf(input->name, sizeof input->name, "%s", fetched->spec->name);
        staged_input_close(&input->staged);
        input->staged = staged_input_move(&fetched->staged);
        input->is_sent = false;
    }
}

void bundle_forget_evaluator(struct bundle *bundle)
{
    bundle->allowance = (struct memory_allowance){0};
    bundle->dropped_count = 0;
    fetched_files_free(&bundle->fetched);
    for (size_t i = 0; i < bundle->input_count; i++)
        bundle->inputs[i].is_sent = bundle->inputs[i].is_known = false;
}

void bundle_free(struct bundle *bundle)
{
    fetched_files_free(&bundle->fetched);
    while (bundle->input_count > 0)
        staged_input_close(&bundle->inputs[--bundle->input_count].staged);
}

/* Every old input is removed before a new one is sent, so that old and new never take room together. */
static void remove_old_inputs(struct bundle_sender *sender, struct bundle *bundle)
{
    fetched_files_remove_released(&bundle->fetched, sender);
    while (bundle->dropped_count > 0)
        bundle_sender_remove(sender, bundle->dropped[--bundle->dropped_count].text + 1);
    for (const struct bundle_input *input = bundle->inputs; input < bundle->inputs + bundle->input_count;
         input++) {
        struct input_file_name name = file_name_of(input, input->sent_format);
        if (input->is_known && !input->is_sent)
            bundle_sender_remove(sender, name.text + 1);
    }
}

static void send_input(struct bundle_sender *sender, struct bundle_input *input)
{
    bundle_sender_add_input(sender, file_name_of(input, input->staged.format).text + 1, &input->staged);
    input->is_sent = input->is_known = true;
    input->sent_format = input->staged.format;
}

static const struct lint_policy *lint_of(const struct run *run, const struct bundle_extras *extras)
{
    const struct lint_policy *lint = extras->lint;
    return !run->request.skips_lint && (lint->has_imports || lint->restricted_python) ? lint : NULL;
}

static void write_lint(struct json_writer *writer, const struct lint_policy *lint)
{
    json_begin_object(writer, "lint");
    json_put_boolean(writer, "restricted_python", lint->restricted_python);
    if (lint->has_imports) {
        json_begin_array(writer, "imports");
        for (size_t i = 0; i < lint->imports.count; i++)
            json_put_text(writer, NULL, lint->imports.items[i]);
        json_end(writer);
    }
    json_end(writer);
}

static int write_job(const struct bundle *bundle, const struct run *run, const struct lint_policy *lint,
                     struct buf *out)
{
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_put_text(&writer, "language", language_names[run->request.language]);
    if (lint)
        write_lint(&writer, lint);
    if (run->request.runtime_options.text)
        json_put_value(&writer, "options", run->request.runtime_options);
    json_begin_object(&writer, "inputs");
    for (const struct bundle_input *input = bundle->inputs; input < bundle->inputs + bundle->input_count;
         input++) {
        json_begin_object(&writer, input->name);
        bundle_describe_input(&writer, file_name_of(input, input->staged.format).text, &input->staged);
        json_end(&writer);
    }
    json_end(&writer);
    limits_write(&writer, "limits", &run->limits);
    json_end(&writer);
    return json_finish(&writer, out);
}

int bundle_limit_memory(struct bundle *bundle, const struct run *run, struct evaluator *evaluator,
                        uint64_t text_bytes, struct problem *problem)
{
    /* What tmpfs charges for a file beyond its bytes: the rest of its last page, and its inode. */
    static const uint64_t file_overhead_bytes = 8192, inode_bytes = 2048;
    uint64_t bytes = run->request.code_len + text_bytes + run->batch.budget.used_bytes;
    uint64_t page_index_bytes = bytes / 256;
    bytes += page_index_bytes + (bundle->input_count + 3) * file_overhead_bytes +
             bundle->fetched.count * inode_bytes;
    struct memory_allowance *allowance = &bundle->allowance;
    *allowance = (struct memory_allowance){run->limits.memory_mb * MEGABYTE,
                                           bytes > allowance->bundle_bytes ? bytes : allowance->bundle_bytes};
    return evaluator_limit_memory(evaluator, allowance, problem);
}

static int send_files(struct bundle_sender *sender, struct bundle *bundle, struct run *run,
                      const struct evaluator *evaluator, const struct bundle_extras *extras,
                      const struct buf *job, struct problem *problem)
{
    const struct run_request *request = &run->request;
    bool has_options =
        request->language != LANGUAGE_PYTHON || request->runtime_options.text || lint_of(run, extras);
    struct evaluator_start start = {
        .files_bytes =
            extras->send_workspace ? run->session.workspace_bytes : run->limits.files_mb * MEGABYTE,
        .job_flags = (run->session.keeps_variables ? JOB_IS_KEPT : 0) | (has_options ? JOB_HAS_OPTIONS : 0) |
                     (request->may_fetch.count > 0 ? JOB_MAY_FETCH : 0) |
                     (run->session.evaluator_has_saved_files ? JOB_FILES_ARE_SAVED : 0),
        .watch = evaluator->watch};
    memcpy(start.seed, run->receipt.seed, sizeof start.seed);
    remove_old_inputs(sender, bundle);
    bundle_sender_add_text(sender, "job/main.py", request->code, request->code_len);
    bundle_sender_add_text(sender, "job/job.json", job->data, job->len);
    for (struct bundle_input *input = bundle->inputs; input < bundle->inputs + bundle->input_count; input++) {
        /* Freeing an input takes time, so the last one is freed once the job has started. */
        if (!extras->send_workspace && input > bundle->inputs)
            staged_input_close(&input[-1].staged);
        if (!input->is_sent)
            send_input(sender, input);
    }
    if (extras->send_workspace && extras->send_workspace(extras->context, sender, problem) < 0)
        return PROBLEM;
    int r = bundle_sender_finish(sender, EVALUATOR_START, &start, sizeof start);
    if (!extras->send_workspace && bundle->input_count > 0)
        staged_input_close(&bundle->inputs[bundle->input_count - 1].staged);
    if (r == -ECANCELED)
        return run_cancelled(problem);
    if (r == 0)
        return 0;
    problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "The evaluator didn't take its bundle: %s.",
                strerror(-r));
    return problem_hint(
        problem, "%s",
        extras->send_workspace
            ? "Its scratch space or its memory may have had no room for the workspace's files."
            : "");
}

int bundle_send(struct bundle *bundle, struct run *run, struct evaluator *evaluator,
                const struct bundle_extras *extras, struct problem *problem)
{
    /* A limit below what a session's evaluator holds already would kill it. */
    struct memory_allowance *allowance = &bundle->allowance;
    if (run->limits.memory_mb * MEGABYTE < allowance->code_bytes)
        run->limits.memory_mb = allowance->code_bytes / MEGABYTE;
    AUTO_BUF struct buf job = buf_with_limit(JSON_WRITER_MAX_BYTES);
    if (write_job(bundle, run, lint_of(run, extras), &job) < 0)
        return problem_no_memory(problem);
    if (bundle_limit_memory(bundle, run, evaluator, job.len, problem) < 0)
        return PROBLEM;
    evaluator_share_cpu(evaluator, run->standing);
    AUTO(bundle_sender_free) struct bundle_sender sender = bundle_sender_new(run, evaluator);
    return send_files(&sender, bundle, run, evaluator, extras, &job, problem);
}
