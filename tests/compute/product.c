#include "tests/compute/product.h"

#include "tests/compute/reference_matmul.h"

const Pairing PAIRINGS[PAIRING_COUNT] = {
    {DTYPE_FP32, DTYPE_FP32},   {DTYPE_FP16, DTYPE_FP16},  {DTYPE_BF16, DTYPE_BF16},
    {DTYPE_INT8, DTYPE_INT8},   {DTYPE_INT8, DTYPE_UINT8}, {DTYPE_UINT8, DTYPE_INT8},
    {DTYPE_UINT8, DTYPE_UINT8}, {DTYPE_FP32, DTYPE_FP16},  {DTYPE_FP32, DTYPE_BF16},
    {DTYPE_FP16, DTYPE_FP32},   {DTYPE_FP16, DTYPE_BF16},  {DTYPE_FP16, DTYPE_INT8},
    {DTYPE_FP32, DTYPE_UINT8},  {DTYPE_INT8, DTYPE_BF16},  {DTYPE_UINT8, DTYPE_FP32},
};

Product product_of(Tensor *a, Tensor *b) {
    return (Product){.a = a, .b = b, .alpha = 1, .beta = 1};
}

Product product_shaped(Random *random, Pairing pairing, Shape a, Shape b, unsigned layout) {
    bool trans_a = layout & TRANS_A, trans_b = layout & TRANS_B;
    Tensor *left = tensor_random(random, pairing.a, trans_a ? shape_transposed(a) : a);
    Tensor *right = tensor_random(random, pairing.b, trans_b ? shape_transposed(b) : b);
    Product product = product_of(left, right);
    product.trans_a = trans_a;
    product.trans_b = trans_b;
    return product;
}

Product product_random(Random *random, Pairing pairing, size_t m, size_t n, size_t k,
                       unsigned layout) {
    return product_shaped(random, pairing, SHAPE(m, k), SHAPE(k, n), layout);
}

void product_clear(Product *product) {
    tensor_release(product->a);
    tensor_release(product->b);
    tensor_release(product->c);
}

Job product_job(const Product *product) {
    Job job = job_from(product->a, "a");
    Step *step = job_add_step(&job, OP_MATMUL, "");
    step->operand.tensor = tensor_retain(product->b);
    step->addend.tensor = tensor_retain(product->c);
    step->alpha = product->alpha;
    step->beta = product->beta;
    step->trans_a = product->trans_a;
    step->trans_b = product->trans_b;
    job.program.to.dtype = product->to;
    return job;
}

Tensor *product_run(Engine *engine, const Product *product, bool stored, GuardSide side) {
    Product guarded = *product;
    guarded.a = tensor_guarded(product->a, side);
    guarded.b = tensor_guarded(product->b, side);
    guarded.c = product->c ? tensor_guarded(product->c, side) : NULL;
    guarded.b->stored = stored;
    Tensor *result = job_run(engine, product_job(&guarded));
    product_clear(&guarded);
    return result;
}

static void fail_product(const Engine *engine, const Product *product, const char *fault) {
    ck_abort_msg("%s, %g * %s%s * %s%s + %g * %s: %s", engine_name(engine), product->alpha,
                 tensor_text(product->a).text, product->trans_a ? "^T" : "",
                 tensor_text(product->b).text, product->trans_b ? "^T" : "", product->beta,
                 tensor_text(product->c).text, fault);
}

void product_check(Product product) {
    // The sides take turns, so that a sweep meets both at half the cost.
    static unsigned turn;
    GuardSide side = turn++ % GUARD_SIDE_COUNT;

    Expected expected = reference_matmul(&product);
    for (size_t i = 0; i < engine_count; i++) {
        Tensor *inlined = product_run(engines[i], &product, false, side);
        Tensor *stored = product_run(engines[i], &product, true, !side);
        Mismatch mismatch;
        if (!expected_matches(&expected, inlined, &mismatch))
            fail_product(engines[i], &product, mismatch.text);
        if (!tensor_identical(inlined, stored))
            fail_product(engines[i], &product, "a stored b gives other bits");
        tensor_release(inlined);
        tensor_release(stored);
    }
    expected_clear(&expected);
    product_clear(&product);
}
