/* Input: a Content-Type header. The charset goes on to the evaluator, so it must be a plain name. */
#include "gateway/sources/http/content_type.h"
#include "tests/fuzz/support/fuzz.h"

#include <ctype.h>

void fuzz_one(struct input *input)
{
    const char *header = input_text(input);
    enum input_format format = content_type_format(header);
    REQUIRE(format < INPUT_FORMAT_TABLE);

    /* Neither case nor parameters change the format. */
    char *shouted = arena_printf(&input->arena, "%s;a=text/csv", header);
    for (char *at = shouted; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    REQUIRE(content_type_format(shouted) == format);

    struct staged_input staged;
    int r = content_type_charset(header, staged.charset, sizeof staged.charset);
    REQUIRE(r == 0 || r == -EINVAL);
    REQUIRE(strcasestr(header, "charset=") || (r == 0 && !staged.charset[0]));
    if (r < 0)
        return;
    REQUIRE(strstr(header, staged.charset) && strcasecmp(staged.charset, "utf-8") != 0);
    for (const char *at = staged.charset; *at; at++)
        REQUIRE(isalnum((unsigned char)*at) || strchr("-_.:", *at));
}
