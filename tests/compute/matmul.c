// Draws the operands of a case, and compares every engine with the reference.
#include "tests/compute/matmul.h"

#include <string.h>

#include "tests/compute/reference_matmul.h"

const Pairing PAIRINGS[PAIRING_COUNT] = {
    {DTYPE_FP32, DTYPE_FP32},   {DTYPE_FP16, DTYPE_FP16},  {DTYPE_BF16, DTYPE_BF16},
    {DTYPE_INT8, DTYPE_INT8},   {DTYPE_INT8, DTYPE_UINT8}, {DTYPE_UINT8, DTYPE_INT8},
    {DTYPE_UINT8, DTYPE_UINT8}, {DTYPE_FP32, DTYPE_FP16},  {DTYPE_FP32, DTYPE_BF16},
    {DTYPE_FP16, DTYPE_FP32},   {DTYPE_FP16, DTYPE_BF16},  {DTYPE_FP16, DTYPE_INT8},
    {DTYPE_FP32, DTYPE_UINT8},  {DTYPE_INT8, DTYPE_BF16},  {DTYPE_UINT8, DTYPE_FP32},
};

MatmulCase matmul_of(Tensor *a, Tensor *b) {
    return (MatmulCase){.a = a, .b = b, .alpha = 1, .beta = 1};
}

MatmulCase matmul_shaped(Random *random, Pairing pairing, Shape a, Shape b, unsigned layout) {
    bool trans_a = layout & TRANS_A, trans_b = layout & TRANS_B;
    Tensor *left = tensor_random(random, pairing.a, trans_a ? shape_transposed(a) : a);
    Tensor *right = tensor_random(random, pairing.b, trans_b ? shape_transposed(b) : b);
    MatmulCase matmul = matmul_of(left, right);
    matmul.trans_a = trans_a;
    matmul.trans_b = trans_b;
    return matmul;
}

MatmulCase matmul_random(Random *random, Pairing pairing, size_t m, size_t n, size_t k,
                         unsigned layout) {
    return matmul_shaped(random, pairing, SHAPE(m, k), SHAPE(k, n), layout);
}

void matmul_clear(MatmulCase *matmul) {
    tensor_release(matmul->a);
    tensor_release(matmul->b);
    tensor_release(matmul->c);
}

StepJob matmul_job(const MatmulCase *matmul) {
    StepJob job = job_from(matmul->a, "a");
    Step *step = job_add_step(&job, OP_MATMUL, "");
    step->operand.tensor = tensor_retain(matmul->b);
    step->addend.tensor = tensor_retain(matmul->c);
    step->alpha = matmul->alpha;
    step->beta = matmul->beta;
    step->trans_a = matmul->trans_a;
    step->trans_b = matmul->trans_b;
    job.list.to.dtype = matmul->to;
    job.list.precision = matmul->precision;
    return job;
}

// Most cases name the CPU's kernels, and a GPU then takes whichever it has.
static bool names_own_kernel(const MatmulCase *matmul) {
    return !testing_gpu() || (matmul->kernel && strstr(matmul->kernel, "intel"));
}

Tensor *matmul_run(Engine *engine, const MatmulCase *matmul, bool stored, GuardSide side) {
    MatmulCase guarded = *matmul;
    guarded.a = tensor_guarded(matmul->a, side);
    guarded.b = tensor_guarded(matmul->b, side);
    guarded.c = tensor_guarded(matmul->c, side);
    guarded.b->stored = stored;
    StepJob job = matmul_job(&guarded);
    job_admit(engine, &job);
    if (!engine_run(engine, &job.job))
        ck_abort_msg("failed on %s: %s", engine_name(engine), job.job.error.message);
    if (matmul->kernel && names_own_kernel(matmul) && !strstr(job.job.kernel, matmul->kernel))
        ck_abort_msg("\"%s\" ran, not \"%s\"", job.job.kernel, matmul->kernel);
    Tensor *result = tensor_retain(job_result(&job));
    step_job_clear(&job);
    matmul_clear(&guarded);
    return result;
}

static void fail_matmul(const Engine *engine, const MatmulCase *matmul, const char *fault) {
    ck_abort_msg("%s, %g * %s%s * %s%s + %g * %s: %s", engine_name(engine), matmul->alpha,
                 tensor_text(matmul->a).text, matmul->trans_a ? "^T" : "",
                 tensor_text(matmul->b).text, matmul->trans_b ? "^T" : "", matmul->beta,
                 tensor_text(matmul->c).text, fault);
}

void matmul_check(MatmulCase matmul) {
    // The sides take turns, so that a sweep meets both at half the cost.
    static unsigned turn;
    GuardSide side = turn++ % GUARD_SIDE_COUNT;

    // Other GPU kernels do not use the permission to round rows, so they are held to full
    // precision.
    MatmulCase computed = matmul;
    if (!names_own_kernel(&matmul) && matmul.precision == PRECISION_INT8)
        computed.precision = PRECISION_FULL;
    Expected expected = reference_matmul(&computed);
    for (size_t i = 0; i < engine_count; i++) {
        Tensor *inlined = matmul_run(engines[i], &matmul, false, side);
        Tensor *stored = matmul_run(engines[i], &matmul, true, !side);
        Mismatch mismatch;
        if (!expected_matches(&expected, inlined, &mismatch))
            fail_matmul(engines[i], &matmul, mismatch.text);
        if (!tensor_identical(inlined, stored))
            fail_matmul(engines[i], &matmul, "a stored b gives other bits");
        tensor_release(inlined);
        tensor_release(stored);
    }
    expected_clear(&expected);
    matmul_clear(&matmul);
}
