#include "tests/unit/unit.h"

#include "gateway/base/arena.h"

#include <string.h>

TEST(memory_is_zeroed_and_an_overflowing_size_is_refused)
{
    AUTO_ARENA struct arena arena = {0};
    assert_non_null(arena_array(&arena, 0, 8));
    assert_memory_equal(arena_array(&arena, 2, 2), "\0\0\0\0", 4);
    assert_null(arena_array(&arena, SIZE_MAX / 8 + 2, 8));
    assert_string_equal(arena_copy(&arena, "abc", 2), "ab");
    assert_string_equal(arena_printf(&arena, "%s", ""), "");
}

static void add_a(void *order)
{
    ((char *)order)[strlen(order)] = 'a';
}

static void add_b(void *order)
{
    ((char *)order)[strlen(order)] = 'b';
}

TEST(deferred_calls_run_once_and_newest_first)
{
    char order[8] = "";
    struct arena arena = {0};
    assert_true(arena_defer(&arena, add_a, order) == 0 && arena_defer(&arena, add_b, order) == 0);
    assert_string_equal(order, "");
    arena_free(&arena);
    arena_free(&arena);
    assert_string_equal(order, "ba");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_zeroed_and_an_overflowing_size_is_refused),
        cmocka_unit_test(deferred_calls_run_once_and_newest_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
