// The names under which a client wrote a step.
#include "compute/steps/step.h"

void target_clear(Target *target) {
    quantisation_spec_clear(&target->quantisation);
    *target = (Target){0};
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
