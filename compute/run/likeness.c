// Such a plan has no views, so its nodes read only its input, other constants and slots.
#include "compute/run/likeness.h"

#include <string.h>

#include "compute/base/memory.h"
#include "compute/graph/apart.h"
#include "compute/graph/builder.h"
#include "compute/plan/slots.h"

enum { NODE_WORDS = 8 }; // at most, beside those of its inputs

static void add_word(Likeness *likeness, uint64_t word) {
    likeness->words[likeness->count++] = word;
}

static void add_number(Likeness *likeness, double number) {
    memcpy(&likeness->words[likeness->count++], &number, sizeof number);
}

// Tensors are aligned, so odd words are free for slots.
static uint64_t name_of(const Value *value, const Value *input) {
    if (!value || value == input)
        return value ? 2 : 0;
    return value->constant ? (uintptr_t)value->constant : value->slot << 1 | 1;
}

static void add_node(Likeness *likeness, const Node *node, const Value *input) {
    const Value *output = node->outputs[0];
    add_word(likeness, (uint64_t)node->primitive << 48 | (uint64_t)node->op << 32 |
                           (uint64_t)node->lane << 16 | output->dtype);
    add_word(likeness, name_of(output, input));
    for (size_t i = 0; i < node->input_count; i++)
        add_word(likeness, name_of(node->inputs[i], input));
    if (node->primitive == PRIMITIVE_PRODUCT) {
        add_number(likeness, node->matmul.alpha);
        add_number(likeness, node->matmul.beta);
        add_word(likeness, 2U * node->matmul.trans_a + node->matmul.trans_b);
    } else if (node->primitive == PRIMITIVE_NORMALISE) {
        add_number(likeness, node->axes.epsilon);
    } else if (node->primitive == PRIMITIVE_TOP_K) {
        add_word(likeness, 2 * (uint64_t)output->dims.at[output->dims.rank - 1] + node->smallest);
    } else if (node->primitive == PRIMITIVE_CAST) {
        add_word(likeness, node->cast.overflows);
    }
}

Likeness *likeness_create(const Plan *plan) {
    const Graph *graph = plan->graph;
    const Value *input = steps_input_stays_apart(graph);
    if (!input)
        return NULL;
    size_t words = 1 + MAX_RANK + graph->output_count;
    for (const Node *node = graph->nodes; node; node = node->next) {
        if (node->primitive == PRIMITIVE_CAST && node->cast.block) // which is the plan's own
            return NULL;
        words += NODE_WORDS + node->input_count;
    }
    Likeness *likeness = memory_alloc(sizeof *likeness + words * sizeof(uint64_t));
    if (!likeness)
        return NULL;
    *likeness = (Likeness){.input = input->constant};
    add_word(likeness, (uint64_t)input->dims.rank << 16 | input->dtype);
    for (int axis = 1; axis < input->dims.rank; axis++)
        add_word(likeness, (uint64_t)input->dims.at[axis]);
    for (const Node *node = graph->nodes; node; node = node->next)
        add_node(likeness, node, input);
    for (size_t i = 0; i < graph->output_count; i++)
        add_word(likeness, name_of(graph->outputs[i].value, input));
    return likeness;
}

bool likeness_equal(const Likeness *a, const Likeness *b) {
    return a->count == b->count && memcmp(a->words, b->words, a->count * sizeof *a->words) == 0;
}

typedef struct {
    const Plan *plan;
    Dim rows;
    const Value *old_input;
    Value *input;
    Value **slots; // what each holds so far; the last is for values that have none
} Copying;

static Value **holder_of(const Copying *copying, const Value *old) {
    return &copying->slots[old->slot == NO_SLOT ? copying->plan->slot_count : old->slot];
}

static Value *copy_of(Graph *graph, const Copying *copying, const Value *old) {
    if (!old || old == copying->old_input)
        return old ? copying->input : NULL;
    return old->constant ? graph_constant(graph, old->constant) : *holder_of(copying, old);
}

static Dims with_rows(const Copying *copying, const Value *old) {
    Dims dims = old->dims;
    dims.at[0] = copying->rows;
    return dims;
}

static void copy_node(Graph *graph, const Copying *copying, const Node *old) {
    Node *node = graph_new_node(graph, old->primitive, old->inputs, old->input_count);
    Node made = *node;
    *node = *old;
    node->inputs = made.inputs;
    node->origin = made.origin;
    memset(node->outputs, 0, sizeof node->outputs);
    for (size_t i = 0; i < old->input_count; i++)
        node->inputs[i] = copy_of(graph, copying, old->inputs[i]);
    for (size_t i = 0; i < MAX_NODE_OUTPUTS && old->outputs[i]; i++) {
        Dims dims = with_rows(copying, old->outputs[i]);
        *holder_of(copying, old->outputs[i]) =
            graph_new_output(graph, node, old->outputs[i]->dtype, &dims);
    }
    graph_append(graph, node);
}

static void copy_graph(Graph *graph, void *context) {
    Copying *copying = context;
    const Graph *old = copying->plan->graph;
    Dims dims = with_rows(copying, copying->old_input);
    copying->input = graph_input(graph, "x", copying->old_input->dtype, &dims, NULL);
    copying->slots = graph_alloc(graph, copying->plan->slot_count + 1, sizeof(Value *));
    for (const Node *node = old->nodes; node; node = node->next)
        copy_node(graph, copying, node);
    for (size_t i = 0; i < old->output_count; i++)
        graph_output(graph, old->outputs[i].name, copy_of(graph, copying, old->outputs[i].value));
}

Plan *plan_with_rows(const Plan *plan, size_t rows, Error *error) {
    Copying copying = {plan, (Dim)rows, .old_input = steps_input_stays_apart(plan->graph)};
    GraphOptions options = {.rewriting = REWRITE_BY_FUSING, .single_use = true};
    return plan_create(graph_build(&options, copy_graph, &copying, error), error);
}
