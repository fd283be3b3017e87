#include "gateway/run/request.h"

#include "common/utf8.h"
#include "gateway/base/names.h"

#include <string.h>

enum {
    AGENT_ID_MAX_BYTES = 256,
    QUOTED_MAX_CHARS = 80
};

#define invalid(problem, ...) problem_set(problem, PROBLEM_INVALID_REQUEST, __VA_ARGS__)

static const char input_examples[] =
    "An input is {\"source\": ..., \"sql\": ...}, {\"source\": ..., \"query\": ...}, "
    "{\"source\": ..., \"endpoint\": ...}, {\"json\": ...}, {\"text\": ...} or {\"base64\": ...}.";

int request_parse_json(const char *what, const char *text, size_t len, struct json *out,
                       struct problem *problem)
{
    struct json_fault fault;
    int r = json_parse(text, len, JSON_UNIQUE_KEYS, out, &fault);
    if (r == -ENOMEM)
        return problem_no_memory(problem);
    if (r < 0)
        return invalid(problem, "%s is not valid JSON: %s (line %u, column %u%s%s).", what, fault.message,
                       fault.line, fault.column, fault.path[0] ? ", at " : "", fault.path);
    return 0;
}

/* Many clients write null for a field that they leave out. */
static struct json optional(struct json object, const char *name)
{
    struct json value = json_member(object, name);
    return json_type(value) == JSON_NULL ? (struct json){0} : value;
}

static int require_type(struct json value, enum json_type type, const char *name, struct problem *problem)
{
    if (json_type(value) == type)
        return 0;
    return invalid(problem, "%s must be %s, not %s.", name, json_type_name(type),
                   json_type_name(json_type(value)));
}

static int refuse_unknown_keys(struct json object, const char *const *known, struct problem *problem)
{
    struct json key = json_unknown_key(object, known);
    if (!key.text)
        return 0;
    AUTO_BUF struct buf name = buf_with_limit(MEGABYTE);
    AUTO_BUF struct buf list = buf_with_limit(MEGABYTE);
    buf_append(&name, key.text + 1, utf8_prefix_len(key.text + 1, key.len - 2, QUOTED_MAX_CHARS));
    names_join(&list, known);
    invalid(problem, "The key \"%s\" is not known here.", buf_text(&name));
    return problem_hint(problem, "The nearest is \"%s\". The keys are: %s.",
                        names_nearest(buf_text(&name), known), buf_text(&list));
}

static int read_text(struct arena *arena, struct json value, const char *name, const char **out,
                     struct problem *problem)
{
    if (!value.text)
        return 0;
    int r = json_text(value, arena, out);
    if (r == -EINVAL)
        return require_type(value, JSON_STRING, name, problem);
    if (r == -EILSEQ)
        return invalid(problem, "%s must not hold a NUL character.", name);
    return r < 0 ? problem_no_memory(problem) : 0;
}

static int read_bytes(struct arena *arena, struct json value, const char *name, const char **data,
                      size_t *len, struct problem *problem)
{
    if (require_type(value, JSON_STRING, name, problem) < 0)
        return PROBLEM;
    *data = json_bytes(value, arena, len);
    return *data ? 0 : problem_no_memory(problem);
}

static int read_format(struct input_spec *input, struct json value, struct problem *problem)
{
    if (!value.text)
        return 0;
    for (enum input_format format = INPUT_FORMAT_BYTES; format < INPUT_FORMAT_TABLE; format++) {
        if (json_string_is(value, input_format_name(format))) {
            input->has_format = true;
            input->format = format;
            return 0;
        }
    }
    return invalid(problem, "format must be csv, tsv, json, jsonl, text or bytes.");
}

static int read_source_input(struct arena *arena, struct input_spec *input, struct json spec,
                             struct problem *problem)
{
    struct source_ask *ask = &input->ask;
    input->origin = INPUT_FROM_SOURCE;
    ask->params = optional(spec, "params");
    if (read_text(arena, json_member(spec, "source"), "source", &input->source, problem) < 0 ||
        read_text(arena, optional(spec, "sql"), "sql", &ask->sql, problem) < 0 ||
        read_text(arena, optional(spec, "query"), "query", &ask->query, problem) < 0 ||
        read_text(arena, optional(spec, "endpoint"), "endpoint", &ask->endpoint, problem) < 0)
        return PROBLEM;
    if ((ask->sql != NULL) + (ask->query != NULL) + (ask->endpoint != NULL) != 1) {
        invalid(problem, "An input from a source needs exactly one of sql, query and endpoint.");
        return problem_hint(problem, "%s", input_examples);
    }
    return input->has_format && !ask->endpoint ? invalid(problem, "The rows of a query take no format.") : 0;
}

static int read_json_input(struct arena *arena, struct input_spec *input, struct json spec,
                           struct problem *problem)
{
    (void)arena, (void)problem;
    struct json value = json_member(spec, "json");
    input->data = value.text;
    input->len = value.len;
    return 0;
}

static int read_text_input(struct arena *arena, struct input_spec *input, struct json spec,
                           struct problem *problem)
{
    return read_bytes(arena, json_member(spec, "text"), "text", &input->data, &input->len, problem);
}

static int read_base64_input(struct arena *arena, struct input_spec *input, struct json spec,
                             struct problem *problem)
{
    AUTO_ARENA struct arena scratch = {0};
    const char *text = NULL;
    size_t len = 0;
    if (read_bytes(&scratch, json_member(spec, "base64"), "base64", &text, &len, problem) < 0)
        return PROBLEM;
    AUTO_BUF struct buf decoded = buf_with_limit(len);
    int r = base64_decode(text, len, &decoded);
    if (r == -EINVAL)
        return invalid(problem, "base64 holds text that is not base64.");
    input->data = buf_text(&decoded);
    input->len = decoded.len;
    if (r == 0)
        r = arena_defer(arena, free, buf_move(&decoded).data);
    return r < 0 ? problem_no_memory(problem) : 0;
}

/* The first key of each form is the one that tells it from the others. */
static const struct input_form {
    const char *keys[7];
    enum input_format format;
    int (*read)(struct arena *arena, struct input_spec *input, struct json spec, struct problem *problem);
} input_forms[] = {
    {{"source", "sql", "query", "endpoint", "params", "format"}, INPUT_FORMAT_BYTES, read_source_input},
    {{"json"}, INPUT_FORMAT_JSON, read_json_input},
    {{"text", "format"}, INPUT_FORMAT_TEXT, read_text_input},
    {{"base64", "format"}, INPUT_FORMAT_BYTES, read_base64_input},
};

static int read_input(struct arena *arena, struct input_spec *input, struct json spec,
                      struct problem *problem)
{
    for (size_t i = 0; i < ARRAY_LEN(input_forms); i++) {
        const struct input_form *form = &input_forms[i];
        if (!json_member(spec, form->keys[0]).text)
            continue;
        input->origin = INPUT_FROM_REQUEST;
        input->format = form->format;
        if (refuse_unknown_keys(spec, form->keys, problem) < 0 ||
            read_format(input, optional(spec, "format"), problem) < 0)
            return PROBLEM;
        return form->read(arena, input, spec, problem);
    }
    invalid(problem, "An input must be an object with source, json, text or base64.");
    return problem_hint(problem, "%s", input_examples);
}

/* The next free input, named but not yet counted. */
static int begin_input(struct run_request *request, const char *name, struct input_spec **out,
                       struct problem *problem)
{
    if (!names_is_identifier(name)) {
        invalid(problem, "\"%.*s\" can't be an input's name.",
                (int)utf8_prefix_len(name, strlen(name), QUOTED_MAX_CHARS), name);
        return problem_hint(problem,
                            "Use at most %d ASCII letters, digits and underscores, and no digit first.",
                            NAME_MAX_LEN);
    }
    if (request->input_count == REQUEST_MAX_INPUTS)
        return invalid(problem, "A run takes at most %d inputs.", REQUEST_MAX_INPUTS);
    for (size_t i = 0; i < request->input_count; i++)
        if (strcmp(request->inputs[i].name, name) == 0)
            return invalid(problem, "The input %s is given twice.", name);
    *out = &request->inputs[request->input_count];
    **out = (struct input_spec){.name = name};
    return 0;
}

int request_add_input(struct run_request *request, const char *name, struct json spec,
                      struct problem *problem)
{
    struct input_spec *input = NULL;
    if (begin_input(request, name, &input, problem) < 0)
        return PROBLEM;
    if (read_input(&request->arena, input, spec, problem) < 0) {
        problem_blame_input(problem, name);
        return PROBLEM;
    }
    request->input_count++;
    return 0;
}

int request_add_local_file(struct run_request *request, const char *name, const char *path,
                           struct problem *problem)
{
    struct input_spec *input = NULL;
    if (begin_input(request, name, &input, problem) < 0)
        return PROBLEM;
    input->origin = INPUT_FROM_LOCAL_FILE;
    input->path = path;
    request->input_count++;
    return 0;
}

static int read_inputs(struct run_request *request, struct json inputs, struct problem *problem)
{
    if (inputs.text && require_type(inputs, JSON_OBJECT, "inputs", problem) < 0)
        return PROBLEM;
    for (struct json_cursor input = json_cursor(inputs); json_next(&input);) {
        const char *name = "";
        if (read_text(&request->arena, input.key, "An input's name", &name, problem) < 0 ||
            request_add_input(request, name, input.value, problem) < 0)
            return PROBLEM;
    }
    return 0;
}

static int read_agent_id(struct run_request *request, struct json value, struct problem *problem)
{
    const char *agent_id = NULL;
    if (read_text(&request->arena, value, "agent_id", &agent_id, problem) < 0)
        return PROBLEM;
    if (agent_id && strlen(agent_id) > AGENT_ID_MAX_BYTES)
        return invalid(problem, "agent_id is longer than %d bytes.", AGENT_ID_MAX_BYTES);
    request->agent_id = agent_id;
    return 0;
}

int request_read(struct run_request *request, struct json body, struct problem *problem)
{
    static const char *const keys[] = {"code", "language", "inputs", "limits", "agent_id", NULL};
    if (require_type(body, JSON_OBJECT, "The request", problem) < 0 ||
        refuse_unknown_keys(body, keys, problem) < 0 ||
        read_agent_id(request, optional(body, "agent_id"), problem) < 0)
        return PROBLEM;

    struct json code = json_member(body, "code"), language = optional(body, "language");
    if (!code.text) {
        invalid(problem, "The request has no code.");
        return problem_hint(problem, "The smallest request is {\"code\": \"1 + 1\"}.");
    }
    if (read_bytes(&request->arena, code, "code", &request->code, &request->code_len, problem) < 0)
        return PROBLEM;
    if (language.text && !json_string_is(language, "python"))
        return invalid(problem, "language must be \"python\".");
    request->limits = optional(body, "limits");
    return read_inputs(request, optional(body, "inputs"), problem);
}

void request_free(struct run_request *request)
{
    arena_free(&request->arena);
}
