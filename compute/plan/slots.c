// A value takes the free slot that suits it best, and frees it after its last reader's stage.
#include "compute/plan/slots.h"

#include "compute/base/checked.h"

// Values are compared as if every open axis had this size.
enum { TYPICAL_AXIS = 64, MAX_FREE_SLOTS = 64 };

typedef struct {
    Plan *plan;
    const int64_t *sizes;
    size_t *slot_bytes;
    size_t free[MAX_FREE_SLOTS], free_count;
} Slots;

// The smallest that is large enough, or else the largest.
static bool suits_better(size_t bytes, size_t than, size_t wanted) {
    return than < wanted ? bytes > than : bytes >= wanted && bytes < than;
}

static void take_slot(Slots *slots, Value *value) {
    Shape shape = dims_in(slots->sizes, &value->dims);
    size_t wanted = dtype_bytes(value->dtype, shape_count(&shape)), *bytes = slots->slot_bytes;
    if (slots->free_count == 0)
        slots->free[slots->free_count++] = slots->plan->slot_count++;
    size_t *best = slots->free;
    for (size_t *slot = best + 1; slot < slots->free + slots->free_count; slot++)
        if (suits_better(bytes[*slot], bytes[*best], wanted))
            best = slot;
    value->slot = *best;
    bytes[*best] = size_max(bytes[*best], wanted);
    *best = slots->free[--slots->free_count];
}

static void free_if_unread(Slots *slots, const Value *root) {
    if (root->readers == 0 && root->slot != NO_SLOT && slots->free_count < MAX_FREE_SLOTS)
        slots->free[slots->free_count++] = root->slot;
}

// An output keeps the reader that the graph's port counts as, so its slot is never freed.
static void note_read(Value *root, void *slots) {
    if (!root->node)
        return;
    root->readers--;
    free_if_unread(slots, root);
}

static void assign_outputs(Plan *plan) {
    const Graph *graph = plan->graph;
    for (const Node *node = graph->nodes; node; node = node->next)
        for (size_t i = 0; i < MAX_NODE_OUTPUTS && node->outputs[i]; i++)
            node->outputs[i]->slot = NO_SLOT;
    for (size_t i = 0; i < graph->output_count; i++) {
        Value *roots[MAX_VALUE_ROOTS];
        for (size_t j = 0, count = value_roots(graph->outputs[i].value, roots); j < count; j++)
            if (roots[j]->node && roots[j]->slot == NO_SLOT)
                roots[j]->slot = plan->slot_count++;
    }
    plan->output_slots = plan->slot_count;
}

bool slots_assign(Plan *plan) {
    Graph *graph = plan->graph;
    int64_t *sizes =
        pool_alloc(&graph->pool, graph->formula_count * sizeof(int64_t) +
                                     plan->stage_count * MAX_NODE_OUTPUTS * sizeof(size_t));
    if (!sizes)
        return false;
    for (size_t i = 0; i < graph->formula_count; i++)
        sizes[i] = TYPICAL_AXIS;
    Error ignored;
    dims_evaluate(graph, sizes, &ignored);
    Slots slots;
    slots.plan = plan;
    slots.sizes = sizes;
    slots.slot_bytes = (size_t *)(sizes + graph->formula_count);
    slots.free_count = 0;
    assign_outputs(plan);
    for (const Stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++) {
        Value *const *outputs = stage_last(stage)->outputs;
        for (size_t i = 0; i < MAX_NODE_OUTPUTS && outputs[i]; i++)
            if (outputs[i]->slot == NO_SLOT)
                take_slot(&slots, outputs[i]);
        for (size_t i = 0; i < MAX_NODE_OUTPUTS && outputs[i]; i++)
            free_if_unread(&slots, outputs[i]);
        for (size_t i = 0; i < stage->node_count; i++)
            node_visit_roots(stage->nodes[i], note_read, &slots);
    }
    return true;
}
