// One pass over the inputs, and one over the stages.
#include "compute/run/measure.h"

#include "compute/base/checked.h"
#include "compute/graph/formula.h"
#include "compute/search/search.h"

// Rates of one ordinary core. The scheduler needs only the order of magnitude.
static const double OPERATIONS_PER_US = 1e5, WEIGHT_BYTES_PER_US = 1e4, VALUES_PER_US = 2e3;
static const double ITEMS_PER_US = 200, MATRICES_PER_US = 2;

// What a GPU's widest loads need.
enum { SLOT_ALIGNMENT = 256, UNBOUND = -1 };

static bool bind_axes(Job *job, const Port *port, const Tensor *tensor, Error *error) {
    const Graph *graph = job->plan->graph;
    const Dims *dims = &port->value->dims;
    bool fits = tensor->shape.rank == dims->rank;
    for (int axis = 0; fits && axis < dims->rank; axis++) {
        Dim dim = dims->at[axis];
        int64_t given = (int64_t)tensor->shape.dims[axis];
        int64_t *bound = dim_is_fixed(dim) ? NULL : &job->sizes[dim - FIRST_DIM_CODE];
        if (bound && *bound != UNBOUND && *bound != given)
            return fail(error, ERROR_SHAPE_MISMATCH, field_path("inputs", port->name).text,
                        "the input \"%.80s\" is %s and must be %s, but %s is %zu elsewhere in the "
                        "inputs",
                        port->name, shape_text(&tensor->shape).text, dims_text(graph, dims).text,
                        dim_text(graph, dim).text, (size_t)*bound);
        if (bound)
            *bound = given;
        fits = bound || dim == given;
    }
    return fits || fail(error, ERROR_SHAPE_MISMATCH, field_path("inputs", port->name).text,
                        "the input \"%.80s\" is %s, but the model takes %s", port->name,
                        shape_text(&tensor->shape).text, dims_text(graph, dims).text);
}

static bool bind_input(Job *job, const Port *port, const Tensor *tensor, Error *error) {
    if (!tensor)
        return fail(error, ERROR_MISSING_FIELD, field_path("inputs", port->name).text,
                    "the model needs the input \"%.80s\"", port->name);
    if (tensor->dtype != port->value->dtype || tensor_is_quantised(tensor))
        return fail(error, ERROR_INVALID_VALUE, field_path("inputs", port->name).text,
                    "the input \"%.80s\" is %s%s, but the model takes plain %s", port->name,
                    tensor_is_quantised(tensor) ? "quantised " : "", dtype_name(tensor->dtype),
                    dtype_name(port->value->dtype));
    return bind_axes(job, port, tensor, error);
}

bool job_bind_inputs(Job *job, Error *error) {
    const Graph *graph = job->plan->graph;
    for (size_t i = 0; i < graph->formula_count; i++)
        job->sizes[i] = UNBOUND;
    for (size_t i = 0; i < graph->input_count; i++)
        if (!bind_input(job, &graph->inputs[i], job->inputs[i], error))
            return false;
    return dims_evaluate(graph, job->sizes, error);
}

void job_assume_inputs(Job *job) {
    for (size_t i = 0; i < job->plan->graph->formula_count; i++)
        job->sizes[i] = 1;
    Error ignored;
    dims_evaluate(job->plan->graph, job->sizes, &ignored);
}

static double count_values(const Job *job, const Value *value) {
    double count = value != NULL;
    for (int axis = 0; value && axis < value->dims.rank; axis++)
        count *= (double)dim_in(job->sizes, value->dims.at[axis]);
    return count;
}

static double axis_size(const Job *job, const Value *value, int axis) {
    return (double)dim_in(job->sizes, value->dims.at[axis]);
}

static void measure_product(Job *job, const Node *node) {
    Cost *cost = &job->cost;
    const Value *b = node->inputs[1];
    Shape a_shape = dims_in(job->sizes, &node->inputs[0]->dims);
    Shape b_shape = dims_in(job->sizes, &b->dims);
    MatmulSizes sizes = matmul_sizes(&a_shape, &b_shape, &node->matmul);
    double values = job->only_packs ? 0 : count_values(job, node->outputs[0]);
    double operations = 2 * values * (double)sizes.depth;
    cost->operations += operations;
    cost->microseconds +=
        operations / OPERATIONS_PER_US +
        (double)dtype_bytes(b->root->dtype, shape_count(&b_shape)) / WEIGHT_BYTES_PER_US;
    if (b_shape.rank > 2 && values > 0) // each matrix is then a product of its own
        cost->microseconds += values / (double)(sizes.rows * sizes.columns) / MATRICES_PER_US;
    if (!cost->weights_dtype)
        cost->weights_dtype = b->root->dtype;
    if (cost->weights || !b->constant || !b->constant->stored)
        return;
    cost->weights = b->constant;
    if (job->plan->graph->input_count == 0)
        cost->rows = (size_t)(values / (double)size_max(sizes.columns, 1));
}

// Of queries with the keys that they meet.
static double count_pairs(const Job *job, const Node *node) {
    const Value *offsets = node->inputs[ATTENTION_OFFSETS];
    if (!offsets || !offsets->root->input)
        return axis_size(job, node->inputs[ATTENTION_Q], 2) *
               axis_size(job, node->inputs[ATTENTION_K], 2);
    const Tensor *tensor = job->inputs[offsets->root->input - 1];
    const int64_t *starts = tensor->data;
    double pairs = 0;
    for (size_t i = 1, count = shape_count(&tensor->shape); i < count; i++)
        pairs += ((double)starts[i] - (double)starts[i - 1]) *
                 ((double)starts[i] - (double)starts[i - 1]);
    return pairs;
}

static void measure_attention(Job *job, const Node *node) {
    const Value *q = node->inputs[ATTENTION_Q], *v = node->inputs[ATTENTION_V];
    double scores = axis_size(job, q, 0) * axis_size(job, q, 1) * count_pairs(job, node);
    double operations = 2 * scores * (axis_size(job, q, 3) + axis_size(job, v, 3));
    job->cost.operations += operations;
    job->cost.microseconds += operations / OPERATIONS_PER_US + scores / VALUES_PER_US;
}

static void measure_node(Job *job, const Node *node) {
    if (node->primitive == PRIMITIVE_PRODUCT)
        measure_product(job, node);
    if (job->only_packs)
        return;
    double made = count_values(job, node->outputs[0]), items = 0;
    bool reads_source = node->input_count > 0 && node->primitive != PRIMITIVE_GATHER;
    double read = reads_source ? count_values(job, node->inputs[0]) : made;
    if (node->primitive == PRIMITIVE_ATTENTION)
        measure_attention(job, node);
    else if (node->primitive == PRIMITIVE_SEARCH)
        search_measure(node->table, &job->cost);
    else if (node->primitive == PRIMITIVE_TOP_K)
        items = count_values(job, node->inputs[TOP_K_ALLOW]) +
                count_values(job, node->inputs[TOP_K_DENY]);
    else if (node->primitive == PRIMITIVE_FIT_SCALES)
        items = made;
    else if (node->primitive == PRIMITIVE_SCATTER)
        items = count_values(job, node->inputs[2]);
    job->cost.microseconds +=
        1 + (made + read) / VALUES_PER_US + items / ITEMS_PER_US + made * node->value_us;
}

static bool refuse_size(const Job *job, const Stage *stage, size_t bytes, size_t limit,
                        Error *error) {
    const Node *node = stage_last(stage);
    const Origin *origin = node->origin;
    const char *name = origin->field && *origin->field ? origin->field : node_name(node);
    if (origin->label)
        name = origin->label;
    else if (stage == &job->plan->stages[job->plan->stage_count - 1])
        name = "the job";
    Shape shape = dims_in(job->sizes, &node->outputs[0]->dims);
    if (bytes == SIZE_MAX)
        return fail(error, ERROR_TOO_LARGE, origin->field,
                    "the result of %s would be %s, which is too large to address", name,
                    shape_text(&shape).text);
    return fail(error, ERROR_TOO_LARGE, origin->field,
                "the result of %s would be %s %s, %zu bytes, over the limit of %zu (--max-result)",
                name, dtype_name(node->outputs[0]->dtype), shape_text(&shape).text, bytes, limit);
}

// Also raises `working` to what the stage needs only while it runs.
static bool measure_results(Job *job, const Stage *stage, size_t limit, size_t *working,
                            Error *error) {
    const Node *node = stage_last(stage);
    size_t total = 0;
    for (size_t i = 0; i < MAX_NODE_OUTPUTS && node->outputs[i]; i++) {
        const Value *value = node->outputs[i];
        Shape shape = dims_in(job->sizes, &value->dims);
        size_t count = shape_count(&shape), *slot = &job->slot_offsets[value->slot];
        size_t bytes = shape_is_addressable(&shape) ? dtype_bytes(value->dtype, count) : SIZE_MAX;
        *slot = size_max(*slot, bytes);
        total = size_add(total, bytes);
        if (node->primitive == PRIMITIVE_TOP_K)
            *working = size_max(*working, size_mul(count, TOP_K_PLACE_BYTES));
    }
    return (total <= limit && total < SIZE_MAX) || refuse_size(job, stage, total, limit, error);
}

static size_t own_bytes(const Tensor *tensor) {
    return tensor && !tensor->stored ? tensor_bytes(tensor) : 0;
}

static void measure_memory(Job *job, size_t working) {
    const Plan *plan = job->plan;
    Cost *cost = &job->cost;
    for (size_t i = 0; i < plan->graph->input_count; i++)
        cost->inline_bytes += own_bytes(job->inputs[i]);
    for (const Value *value = plan->graph->constants; value; value = value->next_constant)
        cost->inline_bytes += own_bytes(value->constant);
    for (size_t slot = 0; slot < plan->slot_count; slot++) {
        size_t *sum = slot < plan->output_slots ? &cost->output_bytes : &working;
        *sum = size_add(*sum, job->slot_offsets[slot]);
    }
    cost->final_bytes = size_add(cost->inline_bytes, cost->output_bytes);
    cost->peak_bytes = size_add(cost->final_bytes, size_max(working, cost->output_bytes));
}

// A list of steps has its input as the first of its constants, which is last in their list.
static size_t count_rows(const Job *job) {
    const Graph *graph = job->plan->graph;
    if (graph->input_count > 0) {
        const Dims *dims = &graph->inputs[0].value->dims;
        return dims->rank > 0 ? (size_t)dim_in(job->sizes, dims->at[0]) : 1;
    }
    const Value *first = graph->constants;
    while (first && first->next_constant)
        first = first->next_constant;
    return first ? shape_rows(&first->constant->shape) : 1;
}

bool job_measure(Job *job, size_t max_result, Error *error) {
    const Plan *plan = job->plan;
    size_t working = 0;
    job->cost = (Cost){.rows = count_rows(job)};
    for (size_t slot = 0; slot <= plan->slot_count; slot++)
        job->slot_offsets[slot] = 0;
    for (const Stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++) {
        if (!job->only_packs && !measure_results(job, stage, max_result, &working, error))
            return false;
        for (size_t i = 0; i < stage->node_count; i++)
            measure_node(job, stage->nodes[i]);
    }
    measure_memory(job, working);
    return true;
}

void job_lay_out(Job *job, bool holds_outputs) {
    size_t offset = 0;
    for (size_t slot = 0; slot <= job->plan->slot_count; slot++) {
        size_t bytes = job->slot_offsets[slot];
        job->slot_offsets[slot] = offset;
        if (holds_outputs || slot >= job->plan->output_slots)
            offset = size_add(offset, round_up(bytes, SLOT_ALIGNMENT));
    }
}
