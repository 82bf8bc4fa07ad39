// The limit on memory. Each test is a process of its own, so it may set one.
#include "tests/support/suite.h"

#include "compute/base/error.h"
#include "compute/base/memory.h"

static const size_t MB = 1 << 20;

static void limit(void) {
    budget_set_limit(32 * MB);
}

static ErrorCode latest_failure(void) {
    Error error;
    error_set_out_of_memory(&error);
    return error.code;
}

START_TEST(freed_memory_is_taken_back_before_a_refusal) {
    static void *blocks[2000];
    for (size_t i = 0; i < 2000; i++)
        ck_assert_ptr_nonnull(blocks[i] = memory_alloc(i % 100 ? 5000 : MB));
    ck_assert_ptr_null(memory_alloc(20 * MB));
    for (size_t i = 0; i < 2000; i++)
        memory_free(blocks[i]);
    ck_assert_uint_eq(budget_used(), 0);
    void *large = memory_alloc(30 * MB);
    ck_assert_ptr_nonnull(large);
    memory_free(large);
}
END_TEST

START_TEST(gaps_between_small_blocks_count_until_they_close) {
    static void *blocks[20000];
    for (size_t i = 0; i < 20000; i++)
        ck_assert_ptr_nonnull(blocks[i] = memory_alloc(1000));
    for (size_t i = 0; i < 20000; i++)
        if (i % 4)
            memory_free(blocks[i]);
#ifndef __SANITIZE_ADDRESS__ // whose heap is its own
    ck_assert_ptr_null(memory_alloc(20 * MB));
#endif
    for (size_t i = 0; i < 20000; i += 4)
        memory_free(blocks[i]);
    void *large = memory_alloc(20 * MB);
    ck_assert_ptr_nonnull(large);
    memory_free(large);
}
END_TEST

START_TEST(each_use_leaves_room_for_the_next) {
    ck_assert(budget_charge(28 * MB, USE_STORAGE));
    ck_assert(!budget_charge(1, USE_STORAGE));
    ck_assert(budget_charge(3 * MB, USE_WORK));
    ck_assert(!budget_charge(1, USE_WORK));
    ck_assert(budget_charge(MB, USE_REPORT));
    ck_assert(!budget_charge(1, USE_REPORT));
    ck_assert(budget_charge(1, USE_NOTICE));
}
END_TEST

START_TEST(a_refusal_tells_never_from_not_now) {
    ck_assert(budget_charge(20 * MB, USE_WORK));
    ck_assert_ptr_null(memory_alloc(20 * MB));
    ck_assert_int_eq(latest_failure(), ERROR_OUT_OF_MEMORY);
    ck_assert_ptr_null(memory_alloc(32 * MB));
    ck_assert_int_eq(latest_failure(), ERROR_TOO_LARGE);
    budget_begin_request(20 * MB);
    ck_assert_ptr_null(memory_alloc(20 * MB));
    budget_end_request();
    ck_assert_int_eq(latest_failure(), ERROR_TOO_LARGE);
    ck_assert_int_eq(latest_failure(), ERROR_OUT_OF_MEMORY);
}
END_TEST

START_TEST(a_block_that_cannot_grow_stays) {
    char *block = memory_alloc_zeroed(8 * MB);
    size_t used = budget_used();
    ck_assert_ptr_null(memory_resize(block, 32 * MB));
    ck_assert_int_eq(latest_failure(), ERROR_TOO_LARGE);
    ck_assert_uint_eq(budget_used(), used);
    ck_assert_int_eq(block[8 * MB - 1], 0);
    memory_free(block);
}
END_TEST

SUITE(budget) {
    tcase_add_checked_fixture(tests, limit, NULL);
    tcase_add_test(tests, freed_memory_is_taken_back_before_a_refusal);
    tcase_add_test(tests, gaps_between_small_blocks_count_until_they_close);
    tcase_add_test(tests, each_use_leaves_room_for_the_next);
    tcase_add_test(tests, a_refusal_tells_never_from_not_now);
    tcase_add_test(tests, a_block_that_cannot_grow_stays);
}
