// Which priorities get the places in the queue.
#include "tests/support/suite.h"

#include "server/schedule/admission.h"

enum { PLACES = 168, UNKEPT = 147 };

// Offers jobs until one is refused, and returns how many got in.
static size_t fill(Admission *admission, int priority) {
    Error error;
    size_t count = 0;
    for (; admission_enter(admission, &error); count++)
        if (!admission_rank(admission, priority, &error)) {
            admission_leave(admission, priority);
            break;
        }
    ck_assert_int_eq(error.code, ERROR_QUEUE_FULL);
    return count;
}

static void let_go(Admission *admission, int priority, size_t count) {
    while (count--)
        admission_leave(admission, priority);
}

START_TEST(the_default_priority_gets_every_place_until_a_higher_one_is_used) {
    Admission admission = admission_start(PLACES, 2);
    ck_assert_uint_eq(fill(&admission, 2), PLACES);
    let_go(&admission, 2, 1);
    ck_assert_uint_eq(fill(&admission, 1), 1);
    let_go(&admission, 1, 1);
    let_go(&admission, 2, PLACES - 1);
    ck_assert_uint_eq(fill(&admission, 2), UNKEPT);
    ck_assert_uint_eq(fill(&admission, 1), PLACES - UNKEPT);
}
END_TEST

START_TEST(a_flood_of_low_priority_leaves_room) {
    Admission admission = admission_start(PLACES, 2);
    ck_assert_uint_eq(fill(&admission, 3), UNKEPT);
    ck_assert_uint_eq(fill(&admission, 2), PLACES - UNKEPT);
}
END_TEST

START_TEST(the_lowest_priority_has_its_share_while_a_higher_one_overflows_the_queue) {
    Admission admission = admission_start(PLACES, 2);
    ck_assert_uint_eq(fill(&admission, 1), PLACES);
    let_go(&admission, 1, PLACES - 1);
    ck_assert_uint_eq(fill(&admission, 3), PLACES / 21);
    let_go(&admission, 1, 1);
    ck_assert_uint_eq(fill(&admission, 3), UNKEPT - PLACES / 21);
}
END_TEST

SUITE(admission) {
    tcase_add_test(tests, the_default_priority_gets_every_place_until_a_higher_one_is_used);
    tcase_add_test(tests, a_flood_of_low_priority_leaves_room);
    tcase_add_test(tests, the_lowest_priority_has_its_share_while_a_higher_one_overflows_the_queue);
}
