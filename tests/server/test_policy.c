// The scheduling policy, on made-up jobs and made-up time.
#include "tests/support/suite.h"

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "server/schedule/policy.h"

enum { MAX_TASKS = 2000, TINY = 5, MEDIUM = 5000, HUGE = 5000000 };

static Policy policy;
static Ticket tickets[MAX_TASKS];
static Job jobs[MAX_TASKS];
static size_t task_count;
static Tensor weights[2];

static void set_up(size_t max_rows, uint64_t delay) {
    task_count = 0;
    policy_init(&policy, &(PolicyOptions){2, max_rows, delay});
}

static Ticket *add(double cost, int priority, const Tensor *stored, size_t rows) {
    Job *job = &jobs[task_count];
    Ticket *ticket = &tickets[task_count++];
    *job = (Job){.cost = {.microseconds = cost, .weights = stored, .rows = rows},
                 .device = DEVICE_CPU};
    *ticket = (Ticket){.job = job, .priority = priority, .deadline = NEVER};
    policy_add(&policy, ticket);
    return ticket;
}

// Ends the track's batch, and names its tickets by their order of arrival: "AC".
static const char *finish(Track *track) {
    static char names[MAX_TASKS + 1];
    size_t count = 0;
    TicketList done = TAILQ_HEAD_INITIALIZER(done);
    while (track && !TAILQ_EMPTY(&track->running)) {
        names[count++] = (char)('A' + (TAILQ_FIRST(&track->running) - tickets) % 26);
        policy_remove(TAILQ_FIRST(&track->running), &done);
    }
    names[count] = '\0';
    return names;
}

static void expect_batch(uint64_t now, const char *names) {
    Track *track = policy_next(&policy, now);
    if (track)
        policy_charge(track, 10 * NS_PER_US);
    ck_assert_str_eq(finish(track), names);
}

static void run_slices(size_t count) {
    for (size_t i = 0; i < count; i++)
        policy_charge(policy_next(&policy, 0), 3 * NS_PER_MS);
}

START_TEST(jobs_with_the_same_weights_stack_up_to_the_row_limit) {
    set_up(4, 0);
    Ticket *first = add(MEDIUM, 2, &weights[0], 1);
    add(MEDIUM, 2, &weights[1], 9);
    add(MEDIUM, 2, &weights[0], 3);
    add(MEDIUM, 2, &weights[0], 1);
    add(MEDIUM, 2, &weights[0], 1)->job->device = DEVICE_CUDA;
    expect_batch(0, "AC");
    ck_assert_uint_eq(first->stacked_rows, 4);
    expect_batch(0, "B");
    expect_batch(0, "D");
    expect_batch(0, "E");
    expect_batch(0, "");
}
END_TEST

START_TEST(small_jobs_share_a_batch_but_never_with_a_long_one) {
    set_up(2, 0);
    add(HUGE, 2, &weights[0], 1);
    add(TINY, 2, NULL, 1);
    for (int i = 0; i < 3; i++)
        add(TINY, 2, &weights[0], 1);
    add(HUGE, 2, NULL, 1);
    expect_batch(0, "BCD");
    expect_batch(0, "E");
    expect_batch(0, "A");
    expect_batch(0, "F");
}
END_TEST

START_TEST(batches_are_bounded_in_cost_and_count) {
    set_up(MAX_TASKS, 0);
    for (int i = 0; i < 12; i++)
        add(200, 2, NULL, 1);
    expect_batch(0, "ABCDEFGHIJ");
    expect_batch(0, "KL");
    while (task_count < MAX_TASKS)
        add(TINY, 2, &weights[0], 0);
    ck_assert_uint_eq(strlen(finish(policy_next(&policy, 0))), MAX_BATCH_TICKETS);
}
END_TEST

START_TEST(the_delay_holds_only_stacks_that_can_still_grow) {
    set_up(2, 100);
    Ticket *held = add(TINY, 2, &weights[0], 1);
    add(TINY, 2, NULL, 1);
    add(TINY, 2, &weights[1], 1);
    expect_batch(0, "B");
    add(TINY, 2, &weights[1], 1);
    expect_batch(0, "CD");
    expect_batch(99, "");
    ck_assert_uint_eq(policy_wake_time(&policy), 100);
    held->deadline = 70;
    ck_assert_uint_eq(policy_wake_time(&policy), 70);
    expect_batch(100, "A");
    ck_assert_uint_eq(policy_wake_time(&policy), NEVER);
}
END_TEST

START_TEST(only_tiny_cpu_jobs_without_stored_weights_are_trivial) {
    set_up(1, 0);
    Ticket *ticket = add(TINY, 2, NULL, 1);
    ck_assert(policy_is_trivial(ticket));
    ticket->job->device = DEVICE_CUDA;
    ck_assert(!policy_is_trivial(ticket));
    ck_assert(!policy_is_trivial(add(TINY, 2, &weights[0], 1)));
    ck_assert(!policy_is_trivial(add(MEDIUM, 2, NULL, 1)));
}
END_TEST

START_TEST(higher_priority_goes_first) {
    set_up(1, 0);
    for (int priority = 3; priority >= 1; priority--)
        add(MEDIUM, priority, NULL, 1);
    expect_batch(0, "C");
    expect_batch(0, "B");
    expect_batch(0, "A");
}
END_TEST

START_TEST(priorities_share_time_and_one_long_job_of_each_is_open) {
    set_up(1, 0);
    for (int i = 0; i < 6; i++)
        add(HUGE, i % 3 + 1, NULL, 1);
    run_slices(2100);
    for (size_t i = 0; i < 3; i++) {
        ck_assert_double_eq_tol((double)tickets[i].compute_ns / 3e6, 1600 >> 2 * i, 8);
        ck_assert(!tickets[3 + i].started);
    }
}
END_TEST

START_TEST(a_short_job_gets_the_next_slice) {
    set_up(1, 0);
    add(HUGE, 1, NULL, 1);
    add(HUGE, 2, NULL, 1);
    for (int round = 0; round < 50; round++) {
        run_slices(3);
        Ticket *ticket = add(TINY, _i, NULL, 1);
        expect_batch(0, (char[]){(char)('A' + (ticket - tickets) % 26), '\0'});
    }
}
END_TEST

START_TEST(a_flood_of_urgent_short_jobs_starves_nothing) {
    set_up(1, 0);
    Ticket *slow = add(HUGE, 3, NULL, 1);
    Track *flood = add(TINY, 1, NULL, 1)->track;
    for (int slice = 0; slice < 1700; slice++) {
        Track *track = policy_next(&policy, 0);
        policy_charge(track, NS_PER_MS);
        if (track == flood) {
            finish(track);
            add(TINY, 1, NULL, 1);
        }
    }
    ck_assert_double_eq_tol((double)slow->compute_ns / 1e6, 100, 4);
}
END_TEST

START_TEST(an_idle_track_saves_no_credit) {
    set_up(1, 0);
    Ticket *early = add(HUGE, 2, NULL, 1);
    run_slices(1000);
    early->compute_ns = 0;
    add(HUGE / 20.0, 2, NULL, 1);
    run_slices(20);
    ck_assert_double_eq_tol((double)early->compute_ns / 3e6, 10, 2);
}
END_TEST

START_TEST(late_and_cancelled_tasks_leave) {
    set_up(1, 0);
    Ticket *running = add(HUGE, 2, NULL, 1), *waiting = add(HUGE, 2, NULL, 1);
    add(HUGE, 2, NULL, 1);
    running->deadline = 50;
    run_slices(1);
    TicketList out = TAILQ_HEAD_INITIALIZER(out);
    policy_expire(&policy, 49, &out);
    ck_assert(TAILQ_EMPTY(&out));
    waiting->cancelled = true;
    policy_expire(&policy, 50, &out);
    ck_assert(TAILQ_FIRST(&out) == running && TAILQ_NEXT(running, link) == waiting);
    expect_batch(50, "C");
}
END_TEST

START_TEST(a_batch_that_is_set_aside_lets_one_more_start) {
    set_up(1, 0);
    Ticket *first = add(MEDIUM, 2, &weights[0], 1);
    Track *track = policy_next(&policy, 0);
    ck_assert(!policy_can_set_aside(track));
    add(MEDIUM, 2, &weights[0], 1);
    add(MEDIUM, 2, &weights[0], 1);
    ck_assert(policy_can_set_aside(track));
    policy_set_aside(track);
    ck_assert(!policy_can_set_aside(track) && !policy_can_set_aside(first->track));
    expect_batch(0, "B");
    expect_batch(0, "A");
    ck_assert(policy_can_set_aside(track));
    expect_batch(0, "C");
}
END_TEST

SUITE(policy) {
    tcase_add_test(tests, a_batch_that_is_set_aside_lets_one_more_start);
    tcase_add_test(tests, jobs_with_the_same_weights_stack_up_to_the_row_limit);
    tcase_add_test(tests, small_jobs_share_a_batch_but_never_with_a_long_one);
    tcase_add_test(tests, batches_are_bounded_in_cost_and_count);
    tcase_add_test(tests, the_delay_holds_only_stacks_that_can_still_grow);
    tcase_add_test(tests, only_tiny_cpu_jobs_without_stored_weights_are_trivial);
    tcase_add_test(tests, higher_priority_goes_first);
    tcase_add_test(tests, priorities_share_time_and_one_long_job_of_each_is_open);
    tcase_add_loop_test(tests, a_short_job_gets_the_next_slice, 1, PRIORITY_COUNT + 1);
    tcase_add_test(tests, a_flood_of_urgent_short_jobs_starves_nothing);
    tcase_add_test(tests, an_idle_track_saves_no_credit);
    tcase_add_test(tests, late_and_cancelled_tasks_leave);
}
