/* Every buffer has exactly the size that cells.h asks for, so that AddressSanitizer sees a step past it.
 * tests/runtime/test_runtime_bulk.py compares the results with Python's. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "evaluator/cells/cells.h"
#include "tests/unit/unit.h"

static void fill_randomly(char *text, size_t len, const char *alphabet, size_t letters, uint64_t *seed)
{
    for (size_t i = 0; i < len; i++)
        text[i] = alphabet[unit_random(seed) % letters];
}

static size_t count_cells(const char *cells, size_t len)
{
    size_t count = 0;
    for (size_t i = 0; i < len; i++)
        count += cells[i] == '\0';
    return count;
}

TEST(rows_are_split_up_to_the_first_irregular_one)
{
    static const char *const irregular[] = {"a,b\n",      " ,\xc2\xa0\n",   "1\n", "1,2,3\n",
                                            "1,\"2\"x\n", "1,\"2\n3,4\"\n", "1,2", "1,\"2\n"};
    static const char regular[] = "1,\"x \"\"y\"\"\"\r\n,\"p\nq\"\r", expected[] = "1\0\0x \"y\"\0p\nq";
    const struct cells_dialect dialect = {',', .has_quotes = true, .width = 2, .header = "a\0b"};
    for (size_t i = 0; i < sizeof irregular / sizeof *irregular; i++) {
        char text[128] = "", columns[sizeof text];
        struct cells_span spans[8];
        size_t at = 0, ends[2];
        snprintf(text, sizeof text, "%s%s", regular, irregular[i]);
        assert_int_equal(cells_split_rows(&dialect, text, sizeof text, &at, spans, 8, columns, ends), 2);
        assert_int_equal(at, strlen(regular));
        assert_int_equal(ends[1], sizeof expected);
        assert_memory_equal(columns, expected, sizeof expected);
    }
}

TEST(any_text_gives_each_column_one_cell_a_row)
{
    static const char alphabet[] = "aaaaaaaaaaaa \t,,\"\r\n\n\xc3";
    uint64_t seed = 1;
    size_t all_rows = 0;
    for (int round = 0; round < 20000; round++) {
        size_t len = unit_random(&seed) % 80, span_count = 1 + unit_random(&seed) % 9, at = 0, ends[2];
        const struct cells_dialect dialect = {',', round % 3, round % 5 == 0, 1 + round % 2, "a\0a"};
        char *text = calloc(len + CELLS_PADDING, 1), *columns = malloc(len + CELLS_PADDING);
        struct cells_span *spans = malloc(span_count * sizeof *spans);
        fill_randomly(text, len, alphabet, sizeof alphabet, &seed);
        size_t rows =
            cells_split_rows(&dialect, text, len + CELLS_PADDING, &at, spans, span_count, columns, ends);
        assert_in_range(at, rows, len);
        for (size_t column = 0; column < dialect.width; column++)
            assert_int_equal(count_cells(columns, ends[column]), rows * (column + 1));
        all_rows += rows;
        free(text);
        free(columns);
        free(spans);
    }
    assert_true(all_rows > 1000);
}

TEST(any_cells_are_all_counted_and_all_copied)
{
    static const char alphabet[] = "00019aaN.";
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        size_t len = 1 + unit_random(&seed) % 90, counted = 0;
        char *cells = calloc(len, 1), *shapes = malloc(len + CELLS_PADDING);
        fill_randomly(cells, len - 1, alphabet, sizeof alphabet, &seed);
        size_t count = count_cells(cells, len);
        struct cells_shape *found = malloc(count * sizeof *found);
        for (size_t i = cells_count_shapes(cells, len, shapes, found); i-- > 0;)
            counted += found[i].count;
        assert_int_equal(counted, count);

        int64_t *offsets = malloc((count + 1) * sizeof *offsets);
        uint8_t *validity = memset(malloc(count / 8 + 1), 0xff, count / 8 + 1);
        struct cells_array array = {0, count, 0, validity, offsets, shapes, "N", 2};
        assert_int_equal(cells_append_text(&array, cells, len), 0);
        assert_int_equal(offsets[count], len - count - array.null_count);
        assert_int_equal(cells_append_text(&array, cells, len), -ENOSPC);
        free(cells);
        free(shapes);
        free(found);
        free(offsets);
        free(validity);
    }
}

TEST(reals_are_those_of_strtod)
{
    uint64_t seed = 3;
    for (int round = 0; round < 200000; round++) {
        char cell[32] = "-";
        size_t len = 2 + unit_random(&seed) % 21;
        /* With few kinds of digit, many numbers are halfway between two doubles. */
        fill_randomly(cell + 1, len, "5001234679", round % 2 ? 10 : 3, &seed);
        cell[1 + unit_random(&seed) % len] = '.';
        double value, expected = strtod(cell, NULL);
        struct cells_array array = {.capacity = 1, .values = &value};
        assert_int_equal(cells_append_reals(&array, cell, len + 2), 0);
        assert_memory_equal(&value, &expected, sizeof value);
    }
}

TEST(integers_are_those_of_strtoll)
{
    uint64_t seed = 4;
    for (int round = 0; round < 100000; round++) {
        char cells[] = "............\0"
                       "0000000",
             *end;
        size_t len = 1 + unit_random(&seed) % 11;
        char *cell = cells + 12 - len;
        fill_randomly(cell, len, "01234567890123456789-/:\xb5", 24, &seed);
        int64_t values[2], expected = strtoll(cell, &end, 10);
        struct cells_array array = {.capacity = 2, .values = values};
        assert_int_equal(cells_append_integers(&array, cell, len + 9), *end ? -EINVAL : 0);
        assert_true(*end || values[0] == expected);
    }
}

TEST(integers_fit_or_are_refused)
{
    static const char cells[] = "9223372036854775807\0-9223372036854775808\0NA\0 +7 ";
    static const char *const refused[] = {
        "9223372036854775808", "18446744073709551617", "1.5", "1e3", "-", ""};
    int64_t values[5];
    uint8_t validity = 0xff;
    struct cells_array array = {0, 5, 0, &validity, values, NULL, "NA", 3};
    assert_int_equal(cells_append_integers(&array, cells, sizeof cells), 0);
    assert_memory_equal(values, ((int64_t[]){INT64_MAX, INT64_MIN, 0, 7}), 4 * sizeof *values);
    assert_int_equal(validity, 0xfb);
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        assert_int_equal(cells_append_integers(&array, refused[i], strlen(refused[i]) + 1), -EINVAL);
}

TEST(a_summary_leaves_out_what_is_not_finite)
{
    struct cells_summary summary = {.least = INFINITY, .greatest = -INFINITY};
    cells_summarise(&summary, (double[]){2, NAN, -5, INFINITY}, 4);
    assert_memory_equal(&summary, (&(struct cells_summary){-3, 7, -5, 2}), sizeof summary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_are_split_up_to_the_first_irregular_one),
        cmocka_unit_test(any_text_gives_each_column_one_cell_a_row),
        cmocka_unit_test(any_cells_are_all_counted_and_all_copied),
        cmocka_unit_test(reals_are_those_of_strtod),
        cmocka_unit_test(integers_are_those_of_strtoll),
        cmocka_unit_test(integers_fit_or_are_refused),
        cmocka_unit_test(a_summary_leaves_out_what_is_not_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
