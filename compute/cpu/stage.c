// Builds a stage's epilogue and walks through its phases.
#include "compute/cpu/stage.h"

#include "compute/plan/fuse.h"
#include "compute/plan/values.h"

static bool create_outputs(Stage *stage, Error *error) {
    const Step *last = stage->last;
    if (!(stage->output = tensor_create(last->result.dtype, &last->result.shape, error)))
        return false;
    return last->op != OP_TOP_K ||
           (stage->indices = tensor_create(DTYPE_INT64, &last->result.shape, error));
}

static bool begin_product(Stage *stage, Precision precision, const Tensor *c, Error *error) {
    bool has_bf16 = stage->epilogue.kernels->gemm[FAMILY_BF16][FORMAT_BF16].multiply;
    stage->product.recipe = recipe_choose(stage->first, stage->source, precision, has_bf16);
    return product_begin(&stage->product, stage->first, stage->source, c, &stage->epilogue.chain,
                         error);
}

static bool build_epilogue(Stage *stage, const Program *program, Tensor *const *values,
                           Error *error) {
    Epilogue *epilogue = &stage->epilogue;
    const Step *first = stage->first;
    if (first->op == OP_MATMUL &&
        !begin_product(stage, program->precision, operand_tensor(&first->addend, values), error))
        return false;
    fuse_steps(&epilogue->chain, program, first, values);
    if (stage->last->op == OP_TOP_K) {
        stage->top = top_k_create(epilogue->kernels, stage->last, &epilogue->chain.shape,
                                  stage->output, stage->indices);
        if (!stage->top)
            return fail_out_of_memory(error);
        epilogue->sink = top_k_sink(stage->top);
    }
    return !epilogue->chain.failed || fail_out_of_memory(error);
}

static void begin_source(Stage *stage) {
    if (shape_count(&stage->output->shape) == 0) {
        stage->phase = PHASE_DONE;
    } else if (stage->first->op == OP_MATMUL) {
        stage->phase = PHASE_PRODUCT;
    } else {
        stage->phase = PHASE_MAP;
        stage->work = map_begin(&stage->map, stage->source, stage->first, &stage->epilogue);
    }
}

bool stage_begin(Stage *stage, const Kernels *kernels, const Program *program, const Step *first,
                 Tensor *const *values, Error *error) {
    stage->first = first;
    stage->last = fuse_last(first);
    stage->source = values[first->source];
    if (!create_outputs(stage, error))
        return false;
    stage->epilogue.kernels = kernels;
    stage->epilogue.chain = fuse_begin(first, stage->source, stage->output);

    // Nothing fuses before or behind such a cast, so it is the whole stage.
    bool measures = first->to.quantisation.automatic;
    if (measures && !auto_scale_measure(&stage->scaler, kernels, stage->source, first,
                                        stage->output, &stage->work, error))
        return false;
    if (shape_count(&stage->output->shape) > 0 && !build_epilogue(stage, program, values, error))
        return false;
    if (measures)
        stage->phase = PHASE_MEASURE;
    else
        begin_source(stage);
    return true;
}

bool stage_advance(Stage *stage, Error *error) {
    if (stage->phase == PHASE_MEASURE) {
        stage->phase = PHASE_DERIVE;
        stage->work = auto_scale_derive(&stage->scaler);
    } else if (stage->phase == PHASE_DERIVE) {
        if (stage->scaler.saw_non_finite)
            return step_refuse_non_finite(stage->first, error);
        begin_source(stage);
    } else {
        stage->work = stage->top ? top_k_next_work(stage->top) : (Work){0};
        stage->phase = stage->work.count ? PHASE_SORT : PHASE_DONE;
    }
    return true;
}

void stage_clear(Stage *stage) {
    top_k_destroy(stage->top);
    auto_scale_clear(&stage->scaler);
    product_end(&stage->product);
    chain_clear(&stage->epilogue.chain);
    tensor_release(stage->output);
    tensor_release(stage->indices);
    *stage = (Stage){0};
}
