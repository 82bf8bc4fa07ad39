// Tensors that grow by rows, and the packed weights that their versions share.
#include "tests/compute/engines.h"

#include <string.h>
#include <sys/mman.h>

#include "compute/base/memory.h"
#include "compute/tensor/append.h"
#include "compute/tensor/number.h"

enum { DEPTH = 75, BLOCK = 32 };

static const DType KINDS[] = {DTYPE_FP16, DTYPE_INT8, DTYPE_UINT4, DTYPE_UINT2};

// The integer kinds get a scale and a zero point for each block of a row.
static Tensor *random_rows(Random *random, DType dtype, size_t rows) {
    Tensor *tensor = tensor_random(random, dtype, SHAPE(rows, DEPTH));
    if (!dtype_is_float(dtype)) {
        Shape entries = SHAPE(rows, ceil_div(DEPTH, BLOCK));
        QuantisationSpec spec = {.scale = tensor_random(random, DTYPE_FP32, entries),
                                 .zero_point = tensor_random(random, dtype, entries),
                                 .has_block = true,
                                 .block = SHAPE(1, BLOCK)};
        Error error = {0};
        ck_assert(
            quantisation_resolve(&spec, dtype, &tensor->shape, "", &tensor->quantisation, &error));
        quantisation_spec_clear(&spec);
    }
    tensor->stored = true;
    return tensor;
}

static Tensor *append(Tensor *tensor, const Tensor *more) {
    Error error = {0};
    Tensor *grown = tensor_append_rows(tensor, more, &error);
    ck_assert_msg(grown, "%s", error.message);
    return grown;
}

static void assert_holds(const Tensor *whole, size_t first_row, const Tensor *part) {
    size_t first = first_row * shape_columns(&part->shape);
    for (size_t i = 0; i < shape_count(&part->shape); i++)
        if (code_load(whole->dtype, whole->data, first + i) !=
            code_load(part->dtype, part->data, i))
            ck_abort_msg("value %zu of the rows from %zu differs", i, first_row);
    if (part->quantisation.scale) {
        assert_holds(whole->quantisation.scale, first_row, part->quantisation.scale);
        assert_holds(whole->quantisation.zero_point, first_row, part->quantisation.zero_point);
    }
}

static StepJob search_job(Tensor *queries, Tensor *rows) {
    StepJob job = job_from(queries, "a");
    Step *step = job_add_step(&job, OP_MATMUL, "");
    step->operand.tensor = tensor_retain(rows);
    step->trans_b = true;
    return job;
}

// Against the same tensor packed on the fly.
static void assert_scores(Engine *engine, Tensor *queries, Tensor *rows, Tensor *scores) {
    rows->stored = false;
    Tensor *expected = job_run(engine, search_job(queries, rows));
    rows->stored = true;
    ck_assert(tensor_identical(scores, expected));
    tensor_release(expected);
}

static void check_search(Engine *engine, Tensor *queries, Tensor *rows) {
    Tensor *scores = job_run(engine, search_job(queries, rows));
    assert_scores(engine, queries, rows, scores);
    tensor_release(scores);
}

START_TEST(every_version_keeps_its_rows_and_its_products) {
    enum { VERSIONS = 12 };
    Random random = {1};
    Tensor *queries = tensor_random(&random, DTYPE_FP32, SHAPE(3, DEPTH));
    Tensor *versions[VERSIONS] = {random_rows(&random, KINDS[_i], 0)};
    for (size_t v = 1; v < VERSIONS; v++) {
        // Now and then from an older version, as after an append that could not be saved.
        Tensor *base = versions[v % 5 ? v - 1 : v - 2];
        Tensor *more = random_rows(&random, KINDS[_i], v == 8 ? 9000 : random_below(&random, 40));
        versions[v] = append(base, more);
        assert_holds(versions[v], 0, base);
        assert_holds(versions[v], base->shape.dims[0], more);
        tensor_release(more);
        for (size_t turn = 0; turn < 2; turn++)
            check_search(engines[engine_count - 1], queries,
                         versions[random_below(&random, v + 1)]);
    }
    for (size_t v = 0; v < VERSIONS; v++) {
        check_search(engines[engine_count - 1], queries, versions[v]);
        tensor_release(versions[v]);
    }
    tensor_release(queries);
}
END_TEST

START_TEST(versions_share_their_packed_weights_even_when_a_job_leaves_midway) {
    Random random = {2};
    Engine *engine = engines[0];
    Tensor *queries = tensor_random(&random, DTYPE_FP32, SHAPE(1, DEPTH));
    Tensor *old = random_rows(&random, DTYPE_FP16, 100003),
           *more = random_rows(&random, DTYPE_FP16, 50);
    Tensor *grown = append(old, more);
    size_t before = budget_used();

    StepJob jobs[] = {search_job(queries, old), search_job(queries, grown)};
    Batch *first = batch_start(engine, &jobs[0], 1), *second = batch_start(engine, &jobs[1], 1);
    batch_run_slice(first);
    batch_run_slice(second);
    batch_destroy(second);
    step_job_clear(&jobs[1]);
    batch_finish(first);
    assert_scores(engine, queries, old, job_result(&jobs[0]));
    step_job_clear(&jobs[0]);
    check_search(engine, queries, grown);
    ck_assert_uint_lt(budget_used() - before, tensor_bytes(grown) * 3 / 2);

    Tensor *all[] = {queries, old, more, grown};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        tensor_release(all[i]);
}
END_TEST

START_TEST(a_mapped_tensor_is_shared_and_not_copied) {
    enum { ROWS = 8000, LEAD = 128, BYTES = LEAD + ROWS * DEPTH * 2 };
    Random random = {3};
    uint8_t *file = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(file, MAP_FAILED);
    memset(file, 7, BYTES);
    Error error = {0};
    Tensor *tensor = tensor_wrap(DTYPE_FP16, &SHAPE(ROWS, DEPTH), file + LEAD, NULL, NULL, &error);
    tensor->mapped = true;
    // The second append outgrows the first one's range.
    Tensor *few = random_rows(&random, DTYPE_FP16, 3),
           *many = random_rows(&random, DTYPE_FP16, 4 * ROWS);
    Tensor *grown = append(tensor, few), *doubled = append(grown, many);
    assert_holds(doubled, 0, tensor);
    assert_holds(doubled, ROWS, few);
    assert_holds(doubled, ROWS + 3, many);

    file[LEAD] = 9;
    ck_assert_uint_eq(*(uint8_t *)grown->data, 9);
    ck_assert_uint_eq(*(uint8_t *)doubled->data, 9);
    Tensor *all[] = {tensor, few, many, grown, doubled};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        tensor_release(all[i]);
    munmap(file, BYTES);
}
END_TEST

// Releases both.
static void assert_refused(Tensor *tensor, Tensor *more, ErrorCode code) {
    Error error = {0};
    ck_assert_ptr_null(tensor_append_rows(tensor, more, &error));
    ck_assert_int_eq(error.code, code);
    tensor_release(tensor);
    tensor_release(more);
}

START_TEST(refuses_rows_that_do_not_fit) {
    Random random = {4};
    assert_refused(tensor_filled(DTYPE_FP32, SCALAR, 1), tensor_filled(DTYPE_FP32, SCALAR, 1),
                   ERROR_SHAPE_MISMATCH);
    assert_refused(tensor_filled(DTYPE_FP32, SHAPE(2, 3), 1),
                   tensor_filled(DTYPE_FP32, SHAPE(2, 4), 1), ERROR_SHAPE_MISMATCH);
    assert_refused(random_rows(&random, DTYPE_INT8, 2),
                   tensor_filled(DTYPE_INT8, SHAPE(2, DEPTH), 1), ERROR_SHAPE_MISMATCH);
    Tensor *shared = tensor_filled(DTYPE_INT8, SHAPE(2, 3), 1);
    shared->quantisation.scale = tensor_filled(DTYPE_FP32, SHAPE(1, 3), 1);
    assert_refused(shared, tensor_retain(shared), ERROR_INVALID_VALUE);
}
END_TEST

SUITE(append) {
    use_engines(tests);
    tcase_add_loop_test(tests, every_version_keeps_its_rows_and_its_products, 0, COUNT_OF(KINDS));
    tcase_add_test(tests, versions_share_their_packed_weights_even_when_a_job_leaves_midway);
    tcase_add_test(tests, a_mapped_tensor_is_shared_and_not_copied);
    tcase_add_test(tests, refuses_rows_that_do_not_fit);
}
