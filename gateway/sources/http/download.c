#include "gateway/sources/http/download.h"

#include "gateway/sources/http/content_type.h"

#include <string.h>

enum {
    REDACTED_MAX_BYTES = 16 * MEGABYTE
};

void download_init(struct download *download, const struct source *source,
                   const struct http_endpoint *endpoint, struct staged_input *input)
{
    *download = (struct download){source, endpoint, input, .redacted = buf_with_limit(REDACTED_MAX_BYTES)};
    redactor_init(&download->redactor, source->http.headers, source->http.header_count);
}

void download_free(struct download *download)
{
    redactor_free(&download->redactor);
    buf_free(&download->redacted);
}

static int stage_redacted(struct download *download, struct problem *problem)
{
    struct buf *redacted = &download->redacted;
    int r = staged_input_write(download->input, buf_text(redacted), redacted->len, problem);
    buf_truncate(redacted, 0);
    return r;
}

int download_write(struct download *download, const char *data, size_t len, struct problem *problem)
{
    if (redactor_feed(&download->redactor, data, len, &download->redacted) < 0)
        return problem_no_memory(problem);
    return stage_redacted(download, problem);
}

static bool holds_secret(const struct http_source *source, const char *text)
{
    for (size_t i = 0; i < source->header_count; i++)
        if (source->headers[i].secret && strcasestr(text, source->headers[i].secret))
            return true;
    return false;
}

/* The charset's name is the only text of the reply's head that reaches the code. */
static int set_charset(struct download *download, const char *content_type, struct problem *problem)
{
    char charset[sizeof download->input->charset];
    if (content_type_charset(content_type, charset, sizeof charset) < 0 ||
        holds_secret(&download->source->http, charset))
        return problem_set(problem, PROBLEM_SOURCE_FAILED,
                           "The source '%s' answered with a charset that is not valid.",
                           download->source->name);
    memcpy(download->input->charset, charset, strlen(charset) + 1);
    return 0;
}

int download_finish(struct download *download, const char *content_type, struct problem *problem)
{
    if (redactor_finish(&download->redactor, &download->redacted) < 0)
        return problem_no_memory(problem);
    int r = stage_redacted(download, problem);
    if (r < 0)
        return r;

    struct staged_input *input = download->input;
    input->redactions = download->redactor.count;
    input->records = download->endpoint->records;
    input->format = input->records ? INPUT_FORMAT_JSON : content_type_format(content_type);
    return input->format == INPUT_FORMAT_BYTES ? 0 : set_charset(download, content_type, problem);
}
