// A job's bits do not depend on its company, its threads, its slices or its neighbours' fate.
#include "tests/compute/matmul.h"

#include <string.h>

#include "compute/base/memory.h"

// Takes the expected result, and clears the job.
static void check_finished(const Engine *engine, StepJob *job, Tensor *expected) {
    ck_assert(job->job.finished);
    ck_assert_msg(job_result(job), "%s", job->job.error.message);
    ck_assert_msg(same_as_alone(job_result(job), expected), "%s: %s has other bits than alone",
                  engine_name(engine), tensor_text(expected).text);
    tensor_release(expected);
    step_job_clear(job);
}

// Makes the job, and the result that it has alone and with its weights inline. Clears the product.
static StepJob job_and_result(Engine *engine, MatmulCase matmul, Tensor **alone) {
    *alone = matmul_run(engine, &matmul, false, GUARD_END);
    StepJob job = matmul_job(&matmul);
    matmul_clear(&matmul);
    return job;
}

static Tensor *stored_weights(Random *random, DType dtype, size_t k, size_t n) {
    Tensor *weights = tensor_random(random, dtype, SHAPE(k, n));
    weights->stored = true;
    return weights;
}

// The result is fp32, because a narrower one would hide a change in the order of a sum.
static MatmulCase rows_times(Random *random, DType dtype, size_t rows, Tensor *weights) {
    MatmulCase matmul = matmul_of(tensor_random(random, dtype, SHAPE(rows, weights->shape.dims[0])),
                                  tensor_retain(weights));
    matmul.to = DTYPE_FP32;
    return matmul;
}

// Once packing has seen that all weights lie within 64 of their middle, a kernel runs whose pairs
// of products only just fit 16 bits. One weight beyond that must keep it from running.
START_TEST(small_weights_are_exact_up_to_their_limit) {
    enum { DEPTH = 1101, COLUMNS = 37 };
    bool is_signed = _i & 1, transposed = _i & 2, exceeds = _i & 4;
    Random random = {_i};
    double middle = is_signed ? 0 : 128;
    for (size_t e = 0; e < engine_count; e++) {
        Tensor *weights =
            tensor_filled(is_signed ? DTYPE_INT8 : DTYPE_UINT8,
                          transposed ? SHAPE(COLUMNS, DEPTH) : SHAPE(DEPTH, COLUMNS), 0);
        Tensor *rows = tensor_filled(DTYPE_INT8, SHAPE(9, DEPTH), 0);
        for (size_t i = 0; i < (size_t)DEPTH * COLUMNS; i++)
            tensor_set(weights, i, middle + (random_below(&random, 4) ? 64 : -64));
        for (size_t i = 0; i < (size_t)9 * DEPTH; i++)
            tensor_set(rows, i, random_below(&random, 3) ? -128 : 127);
        if (exceeds)
            tensor_set(weights, (size_t)DEPTH * COLUMNS - 1, middle - 65);
        weights->stored = true;
        MatmulCase matmul = matmul_of(rows, weights);
        matmul.trans_b = transposed;
        Tensor *expected = matmul_run(engines[e], &matmul, false, GUARD_END);
        for (int use = 0; use < 2; use++) {
            Tensor *result = job_run(engines[e], matmul_job(&matmul));
            ck_assert(tensor_identical(result, expected));
            tensor_release(result);
        }
        tensor_release(expected);
        matmul_clear(&matmul);
    }
}
END_TEST

START_TEST(stacks_jobs_that_share_weights) {
    static const size_t rows[] = {1, 2, 0, 5, 1, 14, 3, 37};
    enum { COUNT = COUNT_OF(rows), ALL_ROWS = 63 };
    Random random = {_i};
    for (size_t e = 0; e < engine_count; e++) {
        Tensor *weights = stored_weights(&random, PAIRINGS[_i].b, 1100, 70), *alone[COUNT];
        StepJob jobs[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            MatmulCase matmul = rows_times(&random, PAIRINGS[_i].a, rows[i], weights);
            jobs[i] = job_and_result(engines[e], matmul, &alone[i]);
        }
        batch_finish(batch_start(engines[e], jobs, COUNT));
        ck_assert_uint_ge(jobs[0].job.batch_requests, COUNT - 1); // the empty one need not count
        ck_assert_uint_eq(jobs[0].job.batch_rows, ALL_ROWS);
        ck_assert_str_ne(jobs[0].job.kernel, "");
        for (size_t i = 0; i < COUNT; i++)
            check_finished(engines[e], &jobs[i], alone[i]);
        tensor_release(weights);
    }
}
END_TEST

// Jobs that have the weights in common and little else, among casts and products of their own.
static StepJob random_job(Random *random, Engine *engine, Tensor *weights, Tensor **alone) {
    Pairing pairing = PAIRINGS[random_below(random, PAIRING_COUNT)];
    size_t m = 1 + random_below(random, 20), n = weights->shape.dims[0];
    switch (random_below(random, 5)) {
    case 0: {
        Tensor *input = tensor_random(random, pairing.a, SHAPE(m, n));
        StepJob job = cast_job(input, pairing.b);
        *alone = job_run(engine, cast_job(input, pairing.b));
        tensor_release(input);
        return job;
    }
    case 1: return job_and_result(engine, matmul_random(random, pairing, m, n, 33, 0), alone);
    default: break;
    }
    MatmulCase matmul = rows_times(random, pairing.a, m, weights);
    matmul.trans_b = random_below(random, 2);
    matmul.to = random_below(random, 2) ? DTYPE_NONE : DTYPE_FP32;
    if (random_below(random, 2)) {
        matmul.c = tensor_random(random, DTYPE_FP32, SHAPE(m, n));
        matmul.alpha = random_unit(random);
    }
    return job_and_result(engine, matmul, alone);
}

START_TEST(keeps_the_jobs_of_a_mixed_batch_apart) {
    enum { COUNT = 40 };
    Random random = {_i};
    for (size_t e = 0; e < engine_count; e++) {
        Tensor *weights = stored_weights(&random, PAIRINGS[_i].b, 75, 75), *alone[COUNT];
        StepJob jobs[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            jobs[i] = random_job(&random, engines[e], weights, &alone[i]);
        tensor_release(weights);
        batch_finish(batch_start(engines[e], jobs, COUNT));
        for (size_t i = 0; i < COUNT; i++)
            check_finished(engines[e], &jobs[i], alone[i]);
    }
}
END_TEST

static void check_thread_counts(Engine *engine, const MatmulCase *matmul) {
    const int counts[] = {1, 3, 7};
    Tensor *on_two = matmul_run(engine, matmul, false, GUARD_END);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        Engine *other = engine_with_threads(engine, counts[i]);
        Tensor *result = matmul_run(other, matmul, i % 2, GUARD_START);
        ck_assert_msg(tensor_identical(result, on_two), "%s: %s has other bits on %d threads",
                      engine_name(engine), tensor_text(result).text, counts[i]);
        tensor_release(result);
        engine_destroy(other);
    }
    tensor_release(on_two);
}

START_TEST(gives_the_same_bits_on_any_number_of_threads) {
    Random random = {_i};
    const size_t sizes[][3] = {{1, 700, 1100}, {150, 130, 1100}, {900, 9, 700}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        MatmulCase matmul =
            matmul_random(&random, PAIRINGS[_i], sizes[i][0], sizes[i][1], sizes[i][2], 0);
        matmul.to = dtype_is_float(matmul.a->dtype) ? DTYPE_FP32 : DTYPE_NONE;
        for (size_t e = 0; e < engine_count; e++)
            check_thread_counts(engines[e], &matmul);
        matmul_clear(&matmul);
    }
}
END_TEST

// Together, these jobs keep a fast core busy for many slices.
enum { LONG_COUNT = 3, LONG_ROWS = 500, LONG_SIZE = 1024 };

typedef struct {
    StepJob jobs[LONG_COUNT];
    Tensor *alone[LONG_COUNT];
    Batch *batch;
} LongWork;

static Engine *fastest_on_one_thread(void) {
    return engine_with_threads(engines[engine_count - 1], 1);
}

// Leaves the batch one slice in.
static void long_work_start(LongWork *work, Engine *engine, bool stored) {
    Random random = {stored};
    Tensor *weights = tensor_random(&random, DTYPE_FP32, SHAPE(LONG_SIZE, LONG_SIZE));
    weights->stored = stored;
    for (size_t i = 0; i < LONG_COUNT; i++) {
        MatmulCase matmul = rows_times(&random, DTYPE_FP32, LONG_ROWS + i, weights);
        work->jobs[i] = job_and_result(engine, matmul, &work->alone[i]);
    }
    tensor_release(weights);
    work->batch = batch_start(engine, work->jobs, LONG_COUNT);
    ck_assert(!batch_run_slice(work->batch) || testing_gpu()); // which may be too quick
}

static void long_work_forget(LongWork *work, size_t index) {
    step_job_clear(&work->jobs[index]);
    tensor_release(work->alone[index]);
}

START_TEST(interleaves_the_slices_of_batches) {
    Engine *engine = fastest_on_one_thread();
    LongWork stored, inlined;
    long_work_start(&stored, engine, true);
    long_work_start(&inlined, engine, false);

    size_t slices = 1;
    for (bool stored_done = false, inlined_done = false; !stored_done || !inlined_done; slices++) {
        stored_done = stored_done || batch_run_slice(stored.batch);
        inlined_done = inlined_done || batch_run_slice(inlined.batch);
    }
    ck_assert(slices >= 3 || testing_gpu());

    batch_destroy(stored.batch);
    batch_destroy(inlined.batch);
    for (size_t i = 0; i < LONG_COUNT; i++) {
        check_finished(engine, &stored.jobs[i], stored.alone[i]);
        check_finished(engine, &inlined.jobs[i], inlined.alone[i]);
    }
    engine_destroy(engine);
}
END_TEST

START_TEST(drops_a_job_and_finishes_the_others) {
    size_t dropped = _i % LONG_COUNT;
    Engine *engine = fastest_on_one_thread();
    LongWork work;
    long_work_start(&work, engine, _i < LONG_COUNT);
    if (!work.jobs[dropped].job.finished)
        batch_drop(work.batch, &work.jobs[dropped].job);
    long_work_forget(&work, dropped);

    // The job's memory is the caller's again.
    StepJob untouched;
    memset(&untouched, 0xA5, sizeof untouched);
    memcpy(&work.jobs[dropped], &untouched, sizeof untouched);
    batch_finish(work.batch);
    ck_assert_mem_eq(&work.jobs[dropped], &untouched, sizeof untouched);

    for (size_t i = 0; i < LONG_COUNT; i++)
        if (i != dropped)
            check_finished(engine, &work.jobs[i], work.alone[i]);
    engine_destroy(engine);
}
END_TEST

START_TEST(gives_back_the_memory_of_an_abandoned_batch) {
    size_t level = budget_used();
    Engine *engine = fastest_on_one_thread();
    LongWork work;
    long_work_start(&work, engine, _i);
    batch_destroy(work.batch);
    for (size_t i = 0; i < LONG_COUNT; i++)
        long_work_forget(&work, i);
    engine_destroy(engine);
    ck_assert_uint_eq(budget_used(), level);
}
END_TEST

START_TEST(packs_stored_weights_once) {
    Random random = {_i};
    Tensor *weights = stored_weights(&random, PAIRINGS[_i].b, 200, 100);
    MatmulCase matmul = rows_times(&random, PAIRINGS[_i].a, 4, weights);
    tensor_release(job_run(engines[0], matmul_job(&matmul)));
    const Derived *packed = weights->derived;
    size_t level = budget_used();

    tensor_release(job_run(engines[0], matmul_job(&matmul)));
    ck_assert_ptr_nonnull(packed);
    ck_assert_ptr_eq(weights->derived, packed);
    ck_assert_uint_eq(budget_used(), level);
    matmul_clear(&matmul);
    tensor_release(weights);
}
END_TEST

SUITE(batch) {
    use_engines(tests);
    tcase_add_loop_test(tests, small_weights_are_exact_up_to_their_limit, 0, 8);
    tcase_add_loop_test(tests, stacks_jobs_that_share_weights, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, keeps_the_jobs_of_a_mixed_batch_apart, 0, PLAIN_PAIRING_COUNT);
    tcase_add_loop_test(tests, gives_the_same_bits_on_any_number_of_threads, 0,
                        FLOAT_PAIRING_COUNT + 1);
    tcase_add_test(tests, interleaves_the_slices_of_batches);
    tcase_add_loop_test(tests, drops_a_job_and_finishes_the_others, 0, LONG_COUNT + 1);
    tcase_add_loop_test(tests, gives_back_the_memory_of_an_abandoned_batch, 0, 2);
    tcase_add_loop_test(tests, packs_stored_weights_once, 0, PLAIN_PAIRING_COUNT);
}
