// One pass over the heads of the stages.
#include "compute/plan/activations.h"

// A shallower product is rather an outer one, as of positions and frequencies.
enum { LEAST_DEPTH = 16 };

bool product_may_narrow(const Node *node) {
    if (node->primitive != PRIMITIVE_PRODUCT || node->lane != DTYPE_FP32)
        return false;
    const Value *a = node->inputs[0], *b = node->inputs[1];
    return b->constant && !a->scaling && dtype_is_float(a->dtype) &&
           (dtype_is_float(b->dtype) || dtype_bits(b->dtype) <= 8) &&
           b->dims.at[b->dims.rank == 1 ? 0 : b->dims.rank - 2 + node->matmul.trans_b] >=
               LEAST_DEPTH;
}

static void mark(const Plan *plan, Value *root) {
    root->is_activation =
        root->node && root->dtype == DTYPE_FP32 && root->slot >= plan->output_slots;
}

void activations_mark(const Plan *plan) {
    for (const Stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++) {
        const Node *head = stage_head(stage);
        if (product_may_narrow(head)) {
            mark(plan, head->inputs[0]->root);
            mark(plan, stage_last(stage)->outputs[0]);
        }
        for (size_t i = 0; head->primitive == PRIMITIVE_ATTENTION && i <= ATTENTION_V; i++)
            mark(plan, head->inputs[i]->root);
    }
}
