// The names and sizes that the checker and the back ends both need.
#include "compute/steps/step.h"

void target_clear(Target *target) {
    quantisation_spec_clear(&target->quantisation);
    *target = (Target){0};
}

MatmulSizes matmul_sizes(const Shape *a, const Shape *b, const Step *step) {
    MatmulSizes sizes = {1, 1, shape_columns(a), shape_columns(b)};
    if (a->rank > 1) {
        sizes.rows = a->dims[a->rank - 2 + step->trans_a];
        sizes.depth = a->dims[a->rank - 1 - step->trans_a];
    }
    if (b->rank > 1) {
        sizes.b_depth = b->dims[b->rank - 2 + step->trans_b];
        sizes.columns = b->dims[b->rank - 1 - step->trans_b];
    }
    return sizes;
}

const char *step_label(const Step *step) {
    return *step->field ? step->field : OPS[step->op].name;
}

const char *operand_key(const Step *step) {
    if (step->op == OP_MATMUL)
        return "b";
    return step->op == OP_LAYER_NORM ? "weight" : "other";
}

const char *addend_key(const Step *step) {
    return step->op == OP_MATMUL ? "c" : "bias";
}

bool step_refuse_non_finite(const Step *step, Error *error) {
    return fail(error, ERROR_INVALID_VALUE, field_path(step->field, "to.scale").text,
                "a scale of \"auto\" needs values that are finite in fp32, and these hold NaN or "
                "Infinity");
}
