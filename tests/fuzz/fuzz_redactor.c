/* Input: two secrets, then a reply. No secret is left, in any spelling, wherever the reply is cut. */
#include "common/utf8.h"
#include "gateway/policy/text.h"
#include "gateway/sources/http/redactor.h"
#include "tests/fuzz/support/fuzz.h"

enum {
    SECRETS = 2
};

/* As the policy's loader has it. */
static bool can_be_secret(const char *text)
{
    size_t len = strlen(text);
    return len > 0 && !text_has_control(text, len) && text[0] != ' ' && text[len - 1] != ' ';
}

/* In pieces if `cutter` is given. Gives the number of secrets found. */
static uint64_t redact(const char *const *secrets, struct bytes reply, struct input *cutter, struct buf *out)
{
    AUTO(redactor_free) struct redactor redactor;
    const char *present[SECRETS];
    size_t count = 0;
    for (size_t i = 0; i < SECRETS; i++)
        if (secrets[i])
            present[count++] = secrets[i];
    redactor_init(&redactor, present, count);
    while (cutter && reply.len > 0) {
        struct bytes piece = input_cut(cutter, &reply);
        REQUIRE(redactor_feed(&redactor, piece.data, piece.len, out) == 0);
    }
    REQUIRE(redactor_feed(&redactor, reply.data, reply.len, out) == 0);
    REQUIRE(redactor_finish(&redactor, out) == 0);
    return redactor.count;
}

static void spell_ascii(struct input *input, const char *secret, struct buf *out)
{
    bool json = input_random(input, 2), percent = input_random(input, 2);
    for (const char *at = secret; *at; at++) {
        size_t choice = input_random(input, 4);
        if (json && strchr("\"\\/", *at))
            buf_printf(out, "\\%c", *at);
        else if (percent && (*at == '%' || choice == 0))
            buf_printf(out, "%%%02X", *at);
        else if (json && choice == 1)
            buf_printf(out, "\\u%04x", *at);
        else
            buf_append_byte(out, percent && *at == ' ' ? '+' : *at);
    }
}

/* Puts a random spelling of the secret after the reply, in UTF-8, UTF-16 or UTF-32. */
static void check_finds(struct input *input, const char *const *secrets, struct bytes reply)
{
    const char *secret = secrets[0];
    if (!secret || !utf8_is_valid(secret, strlen(secret)) ||
        utf8_count(secret, strlen(secret)) < strlen(secret))
        return;
    AUTO_BUF struct buf spelling = buf_with_limit(SIZE_MAX), planted = spelling, out = spelling;
    spell_ascii(input, secret, &spelling);
    size_t width = (size_t)1 << input_random(input, 3);
    buf_append(&planted, reply.data, reply.len);
    for (size_t i = 0; i < spelling.len; i++)
        buf_append(&planted, (char[4]){spelling.data[i]}, width);
    REQUIRE(redact(secrets, bytes_of(&planted), input, &out) > 0);
}

void fuzz_one(struct input *input)
{
    const char *secrets[SECRETS] = {0};
    for (size_t i = 0; i < SECRETS; i++) {
        const char *text = input_text(input);
        secrets[i] = can_be_secret(text) ? text : NULL;
    }
    struct bytes reply = input->rest;
    AUTO_BUF struct buf at_once = buf_with_limit(SIZE_MAX), in_pieces = at_once;
    uint64_t count = redact(secrets, reply, NULL, &at_once);
    REQUIRE(redact(secrets, reply, input, &in_pieces) == count);
    REQUIRE(bytes_equal(bytes_of(&at_once), bytes_of(&in_pieces)));
    REQUIRE(count > 0 || bytes_equal(bytes_of(&at_once), reply));

    for (size_t i = 0; i < SECRETS; i++) {
        const char *secret = secrets[i];
        bool mark_can_spell_it = secret && (strpbrk(secret, "[]") || strstr(REDACTOR_MARK, secret));
        if (secret && !mark_can_spell_it)
            REQUIRE(!memmem(buf_text(&at_once), at_once.len, secret, strlen(secret)));
    }
    check_finds(input, secrets, reply);
}
