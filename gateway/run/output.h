/* What an evaluator sends back. Every frame is hostile: each has a phase and a size, and all that is kept is
 * bounded. */
#pragma once

#include "common/evaluator_protocol.h"
#include "common/frame.h"
#include "gateway/policy/limits.h"
#include "gateway/run/capture.h"
#include "gateway/run/files.h"

enum output_phase {
    OUTPUT_RUNNING,
    OUTPUT_SENDING_FILES,
    OUTPUT_DONE
};

struct run_output {
    enum output_phase phase;
    struct capture stdout_capture, stderr_capture;
    struct buf result;     /* all of it, or its start if it is too large even for a file */
    uint64_t result_bytes; /* its true size */
    struct buf error;      /* JSON that isn't checked yet */
    struct buf failure;    /* the supervisor's own */
    struct evaluator_exit exit;
    bool has_exited, in_figure, in_file;
    struct file_set files; /* its is_cut is about the workspace alone until the run is judged */
    bool figures_are_cut;
    bool workspace_may_be_same, workspace_is_same; /* as the session's saved one, so no file of it comes */
    bool job_is_parked;
    struct evaluator_parked parked;
    struct buf released; /* the payloads of EVALUATOR_RELEASE */
};

struct run_output output_with_limits(const struct limits *limits);

/* -EBADMSG for a frame that is unknown, out of turn or of the wrong size. */
MUST_CHECK int output_take(struct run_output *output, const struct frame *frame);

void output_free(struct run_output *output);
