// Adds up the steps' operations and bytes.
#include "compute/steps/cost.h"

#include "compute/base/checked.h"

// Even an empty result may have many.
static size_t count_automatic_scales(const Step *step) {
    if (!step->to.quantisation.automatic)
        return 0;
    Shape scales = quantisation_automatic_shape(&step->to.quantisation, &step->result.shape);
    return shape_count(&scales);
}

size_t cost_result_bytes(const Step *step) {
    const Shape *shape = &step->result.shape;
    size_t bytes = dtype_bytes(step->result.dtype, shape_count(shape));
    if (step->op == OP_TOP_K)
        return size_add(bytes, dtype_bytes(DTYPE_INT64, shape_count(shape)));
    return size_add(bytes, dtype_bytes(DTYPE_FP32, count_automatic_scales(step)));
}

// Rates of one ordinary core. The scheduler needs only the order of magnitude.
static const double OPERATIONS_PER_US = 1e5, WEIGHT_BYTES_PER_US = 1e4, VALUES_PER_US = 2e3;
static const double ITEMS_PER_US = 200, MATRICES_PER_US = 2;

static double listed(const Tensor *indices) {
    return indices ? (double)shape_count(&indices->shape) : 0;
}

static void measure_time(Program *program) {
    program->rows = shape_rows(&program->input->shape);
    for (size_t i = 0; i < program->step_count; i++) {
        const Step *step = &program->steps[i];
        Shape source = program_value_type(program, step->source).shape;
        double values = (double)shape_count(&step->result.shape);
        program->cost += 1 + (values + (double)shape_count(&source)) / VALUES_PER_US;
        program->cost += (listed(step->top_k.allow) + listed(step->top_k.deny) +
                          (double)count_automatic_scales(step)) /
                         ITEMS_PER_US;
        if (step->op != OP_MATMUL)
            continue;
        const Tensor *b = step->operand.tensor;
        MatmulSizes sizes = matmul_sizes(&source, &b->shape, step);
        double operations = 2 * values * (double)sizes.depth;
        program->operations += operations;
        program->cost +=
            operations / OPERATIONS_PER_US + (double)tensor_bytes(b) / WEIGHT_BYTES_PER_US;
        if (b->shape.rank > 2 && values > 0) // each matrix is then a product of its own
            program->cost += values / (double)(sizes.rows * sizes.columns) / MATRICES_PER_US;
        if (!program->weights_dtype)
            program->weights_dtype = b->dtype;
        if (!program->weights && b->stored) {
            program->weights = b;
            program->rows = shape_count(&step->result.shape) / size_max(sizes.columns, 1);
        }
    }
}

static size_t own_bytes(const Tensor *tensor) {
    return tensor && !tensor->stored ? tensor_bytes(tensor) : 0;
}

static size_t operand_bytes(const Program *program) {
    size_t bytes = own_bytes(program->input);
    for (const Step *step = program->steps; step < program->steps + program->step_count; step++)
        bytes += own_bytes(step->operand.tensor) + own_bytes(step->addend.tensor);
    return bytes;
}

// A value lives from the start of its own stage to the end of its last reader's.
static void measure_memory(Program *program) {
    size_t held = program->inline_bytes = operand_bytes(program);
    int count = (int)program->step_count, first = 0;
    for (int last = 0; last < count; last++) {
        if (program->steps[last].fuses)
            continue;
        size_t live = size_add(held, cost_result_bytes(&program->steps[last]));
        if (program->steps[last].op == OP_TOP_K)
            live = size_add(
                live, size_mul(shape_count(&program->steps[last].result.shape), TOP_K_PLACE_BYTES));
        for (const Step *step = program->steps; step < program->steps + first; step++)
            if (!step->fuses && step->last_reader >= first)
                live = size_add(live, cost_result_bytes(step));
        program->peak_bytes = size_max(program->peak_bytes, live);
        first = last + 1;
    }
    size_t answer = cost_result_bytes(&program->steps[count - 1]);
    program->final_bytes = size_add(held, answer);
    program->peak_bytes = size_max(program->peak_bytes, size_add(program->final_bytes, answer));
}

void cost_measure(Program *program) {
    measure_time(program);
    measure_memory(program);
}
