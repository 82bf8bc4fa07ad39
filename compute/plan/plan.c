// Fuses a graph's nodes into stages. slots.c then gives their results places.
#include "compute/plan/plan.h"

#include "compute/base/checked.h"
#include "compute/plan/activations.h"
#include "compute/plan/slots.h"

// For each node, in the graph's order.
typedef struct Fusion {
    const Node *node;
    const struct Fusion *before; // the node that it fuses behind, or NULL
    size_t length;               // of the stage up to here
    uint8_t flow;
    bool is_followed;
} Fusion;

// How many of a node's inputs could bring it a stage's values.
static size_t count_flows(const Node *node) {
    switch (node->primitive) {
    case PRIMITIVE_ELEMENTWISE: return node->input_count;
    case PRIMITIVE_CAST:
    case PRIMITIVE_TOP_K: return 1;
    default: return 0;
    }
}

static bool has_full_size(const Node *node, size_t input) {
    return node->primitive != PRIMITIVE_ELEMENTWISE ||
           dims_equal(&node->inputs[input]->dims, &node->outputs[0]->dims);
}

// Whether it makes each value once and for all, and so can hand it on.
static bool can_be_followed(const Node *node, Rewriting rewriting) {
    if (node->primitive == PRIMITIVE_CAST)
        return rewriting == REWRITE_FREELY;
    return rewriting != REWRITE_NOTHING && node->primitive != PRIMITIVE_TOP_K &&
           node->primitive != PRIMITIVE_FIT_SCALES && node->primitive != PRIMITIVE_SCATTER;
}

// Until slots are given out, a root's slot is the number of its node.
static void fuse(const Graph *graph, Fusion *fusions, size_t index) {
    Fusion *fusion = &fusions[index], *before = NULL;
    const Node *node = fusion->node;
    size_t flows = count_flows(node);
    fusion->flow = flows > 1 && !has_full_size(node, 0) && has_full_size(node, 1);
    for (size_t i = 0; i < flows; i++) {
        const Value *value = node->inputs[i], *root = value->root;
        if (!root->node || root->readers != 1 || value->strides || value->scaling ||
            !has_full_size(node, i) || !can_be_followed(root->node, graph->rewriting) ||
            (graph->rewriting == REWRITE_BY_FUSING && root->slot + 1 != index))
            continue;
        // Following the later of two keeps fewer values alive.
        if (!before || &fusions[root->slot] > before) {
            before = &fusions[root->slot];
            fusion->flow = (uint8_t)i;
        }
    }
    fusion->before = before;
    fusion->length = before ? before->length + 1 : 1;
    if (before)
        before->is_followed = true;
    for (size_t i = 0; i < MAX_NODE_OUTPUTS && node->outputs[i]; i++)
        node->outputs[i]->slot = index;
}

// A stage runs where its last node stood, when all else that it reads has been computed.
static void list_stages(Plan *plan, const Fusion *fusions, const Node **nodes, uint8_t *flows) {
    for (const Fusion *last = fusions; last < fusions + plan->graph->node_count; last++) {
        if (last->is_followed)
            continue;
        plan->stages[plan->stage_count++] = (Stage){nodes, flows, last->length};
        size_t operands = MAX_NODE_OUTPUTS;
        for (const Fusion *fusion = last; fusion; fusion = fusion->before) {
            nodes[fusion->length - 1] = fusion->node;
            flows[fusion->length - 1] = fusion->flow;
            operands += fusion->node->input_count;
        }
        plan->max_operands = size_max(plan->max_operands, operands);
        nodes += last->length;
        flows += last->length;
    }
}

static Plan *make_plan(Graph *graph) {
    size_t count = graph->node_count, index = 0;
    Plan *plan = pool_alloc(
        &graph->pool, sizeof *plan + count * (sizeof(Stage) + sizeof(Fusion) + sizeof(Node *) + 1));
    if (!plan)
        return NULL;
    *plan = (Plan){.graph = graph, .stages = (Stage *)(plan + 1), .references = 1};
    Fusion *fusions = (Fusion *)(plan->stages + count);
    const Node **nodes = (const Node **)(fusions + count);
    graph_count_outputs(graph);
    for (const Node *node = graph->nodes; node; node = node->next)
        node_count_reads(node);
    for (const Node *node = graph->nodes; node; node = node->next, index++) {
        fusions[index].node = node;
        fuse(graph, fusions, index);
    }
    list_stages(plan, fusions, nodes, (uint8_t *)(nodes + count));
    if (!slots_assign(plan))
        return NULL;
    activations_mark(plan);
    return plan;
}

Plan *plan_create(Graph *graph, Error *error) {
    Plan *plan = graph ? make_plan(graph) : NULL;
    if (graph && !plan) {
        error_set_out_of_memory(error);
        graph_destroy(graph);
    }
    return plan;
}

Plan *plan_retain(Plan *plan) {
    if (plan)
        atomic_fetch_add_explicit(&plan->references, 1, memory_order_relaxed);
    return plan;
}

void plan_release(Plan *plan) {
    if (!plan || atomic_fetch_sub_explicit(&plan->references, 1, memory_order_acq_rel) != 1)
        return;
    for (Derived *form = plan->derived, *next; form; form = next) {
        next = form->next;
        form->destroy(form);
    }
    graph_destroy(plan->graph);
}
