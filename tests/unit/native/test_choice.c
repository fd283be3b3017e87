#include "tests/unit/unit.h"

#include "gateway/backends/native/choice.h"

#include <string.h>

static const struct text_list preload = {(const char *const[]){"numpy", "house.style", NULL}, 2};

static void expect(enum template_kind kind, const char *code)
{
    if (choose_template_for(&(struct job_outline){code, strlen(code), .is_python = true}, &preload) != kind)
        fail_msg("not template %d: %s", kind, code);
}

TEST(code_with_only_light_imports_is_light)
{
    expect(TEMPLATE_LIGHT, "");
    expect(TEMPLATE_LIGHT, "print(1, x)");
    expect(TEMPLATE_LIGHT, "import math, os.path as p, re\nprint(1, x)");
    expect(TEMPLATE_LIGHT, "import json; f(a, b)");
    expect(TEMPLATE_LIGHT, "from collections.abc import Mapping, Set");
}

TEST(any_other_import_takes_the_usual_template)
{
    expect(TEMPLATE_USUAL, "import scipy");
    expect(TEMPLATE_USUAL, "import math as m, scipy");
    expect(TEMPLATE_USUAL, "if x: from sklearn.cluster import math");
    expect(TEMPLATE_USUAL, "from math import pi\nimport maths");
    expect(TEMPLATE_USUAL, "__import__('sci' + 'py')");
    expect(TEMPLATE_USUAL, "house = 1");
}

TEST(drawing_takes_the_charts_template_unless_it_configures_matplotlib)
{
    expect(TEMPLATE_CHARTS, "import matplotlib.pyplot as plt");
    expect(TEMPLATE_CHARTS, "df.plot.bar()");
    expect(TEMPLATE_USUAL, "os.environ['MPLBACKEND'] = 'svg'\nimport matplotlib");
}

TEST(the_language_duckdb_has_its_own_template)
{
    struct job_outline job = {"x", 1, .is_duckdb = true};
    assert_int_equal(choose_template_for(&job, &preload), TEMPLATE_DUCKDB);
}

TEST(inputs_may_need_pandas_in_any_language)
{
    for (int is_python = 0; is_python < 2; is_python++) {
        struct job_outline job = {"x", 1, is_python, .has_inputs = false};
        assert_int_equal(choose_template_for(&job, &preload), TEMPLATE_LIGHT);
        job.has_inputs = true;
        assert_int_equal(choose_template_for(&job, &preload), TEMPLATE_USUAL);
    }
}

TEST(no_byte_past_the_code_is_read)
{
    static const char *const pieces[] = {"import", "from", " ", ",", ";", "\n", "os", ".", "\xff", "as"};
    uint64_t seed = 7;
    for (int i = 0; i < 2000; i++) {
        AUTO_BUF struct buf code = buf_with_limit(MEGABYTE);
        buf_append_text(&code, "import scipy\n");
        for (uint64_t left = unit_random(&seed) % 12; left > 0; left--)
            buf_append_text(&code, pieces[unit_random(&seed) % ARRAY_LEN(pieces)]);
        AUTO_FREE char *exact = malloc(code.len);
        assert_non_null(exact);
        memcpy(exact, code.data, code.len);
        struct job_outline whole = {exact, code.len, .is_python = true}, tail = whole;
        tail.code += strlen("import scipy");
        tail.code_len -= strlen("import scipy");
        assert_int_equal(choose_template_for(&whole, &preload), TEMPLATE_USUAL);
        assert_int_not_equal(choose_template_for(&tail, &preload), TEMPLATE_CHARTS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_with_only_light_imports_is_light),
        cmocka_unit_test(any_other_import_takes_the_usual_template),
        cmocka_unit_test(drawing_takes_the_charts_template_unless_it_configures_matplotlib),
        cmocka_unit_test(the_language_duckdb_has_its_own_template),
        cmocka_unit_test(inputs_may_need_pandas_in_any_language),
        cmocka_unit_test(no_byte_past_the_code_is_read)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
