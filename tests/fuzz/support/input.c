#include "tests/fuzz/support/fuzz.h"

#include "common/frame.h"
#include "tests/fuzz/support/machine.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct input input = {.rest = {(const char *)data, len}};
    for (size_t i = 0; i < len; i++)
        input.random_state = input.random_state * 31 + data[i];
    machine_reset_clock();
    fuzz_one(&input);
    arena_free(&input.arena);
    return 0;
}

static struct bytes take(struct bytes *whole, size_t len)
{
    struct bytes front = {whole->data, len < whole->len ? len : whole->len};
    *whole = (struct bytes){whole->data + front.len, whole->len - front.len};
    return front;
}

unsigned input_byte(struct input *input)
{
    struct bytes byte = take(&input->rest, 1);
    return byte.len > 0 ? (unsigned char)byte.data[0] : 0;
}

struct bytes input_part(struct input *input)
{
    static const char separator[] = "\n--\n";
    const char *end = memmem(input->rest.data, input->rest.len, separator, strlen(separator));
    struct bytes part = take(&input->rest, end ? (size_t)(end - input->rest.data) : input->rest.len);
    take(&input->rest, strlen(separator));
    char *copy = arena_array(&input->arena, part.len, 1);
    REQUIRE(copy);
    return (struct bytes){memcpy(copy, part.data, part.len), part.len};
}

const char *input_text(struct input *input)
{
    struct bytes part = input_part(input);
    const char *text = arena_copy(&input->arena, part.data, strnlen(part.data, part.len));
    REQUIRE(text);
    return text;
}

struct json input_json(struct input *input)
{
    struct bytes part = input_part(input);
    struct json value;
    struct json_fault fault;
    return json_parse(part.data, part.len, JSON_UNIQUE_KEYS, &value, &fault) == 0 ? value : (struct json){0};
}

void input_frames(struct input *input, uint32_t first_type, struct buf *stream)
{
    struct bytes payload = {"", 0};
    uint32_t type = 0;
    while (input->rest.len > 0) {
        unsigned letter = input_byte(input), count = 1;
        struct bytes part = input_part(input);
        if (letter == '!') {
            buf_append(stream, part.data, part.len);
            continue;
        }
        if (letter == '*') {
            count = part.len > 0 ? (unsigned char)part.data[0] : 0;
        } else {
            type = first_type + letter - 'a';
            payload = part;
        }
        while (count-- > 0)
            frame_append(stream, type, payload.data, payload.len);
    }
}

size_t input_random(struct input *input, size_t bound)
{
    input->random_state = input->random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (size_t)(input->random_state >> 33) % bound;
}

struct bytes input_cut(struct input *input, struct bytes *whole)
{
    return take(whole, 1 + input_random(input, (size_t)1 << input_random(input, 10)));
}
