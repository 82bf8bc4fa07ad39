// Whatever goes wrong here fails the test, with the engine's own message.
#include "tests/compute/graphs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "compute/tensor/number.h"

enum { MAX_RESULT = 1 << 30 };

Plan *plan_of(Build *build, void *context, Rewriting rewriting) {
    Error error = {0};
    GraphOptions options = {.fold = engine_fold, .rewriting = rewriting};
    Plan *plan = plan_create(graph_build(&options, build, context, &error), &error);
    if (!plan)
        ck_abort_msg("%s", error.message);
    return plan;
}

Error refusal_of(Build *build, void *context) {
    Error error = {0};
    GraphOptions options = {.fold = engine_fold, .max_value_bytes = MAX_RESULT};
    ck_assert_ptr_null(graph_build(&options, build, context, &error));
    return error;
}

Job graph_job(Plan *plan, Tensor *const *inputs) {
    Job job = {0};
    ck_assert(job_start(&job, plan, &job.error));
    for (size_t i = 0; i < plan->graph->input_count; i++)
        job.inputs[i] = tensor_retain(inputs[i]);
    return job;
}

Job graph_run(Engine *engine, Plan *plan, Tensor *const *inputs) {
    Job job = graph_job(plan, inputs);
    if (!engine_admit(engine, &job, MAX_RESULT, &job.error) || !engine_run(engine, &job))
        ck_abort_msg("failed on %s: %s", engine_name(engine), job.error.message);
    return job;
}

Error graph_run_error(Engine *engine, Plan *plan, Tensor *const *inputs) {
    Job job = graph_job(plan, inputs);
    ck_assert(!engine_admit(engine, &job, MAX_RESULT, &job.error) || !engine_run(engine, &job));
    Error error = job.error;
    job_clear(&job);
    return error;
}

Value *constant_of(Graph *graph, Tensor *tensor) {
    Value *value = graph_constant(graph, tensor);
    tensor_release(tensor);
    return value;
}

Value *input_like(Graph *graph, const Tensor *tensor, int open_axes) {
    Dims dims = dims_of_shape(&tensor->shape);
    for (int axis = 0; axis < open_axes; axis++)
        dims.at[axis] = dim_symbol(graph, (char[]){(char)('0' + axis), 0});
    return graph_input(graph, "x", tensor->dtype, &dims, NULL);
}

const char *plan_text(const Plan *plan) {
    static char text[4096];
    size_t used = 0;
    *text = '\0';
    for (size_t i = 0; i < plan->stage_count; i++)
        for (size_t j = 0; j < plan->stages[i].node_count && used < sizeof text; j++)
            used += (size_t)snprintf(text + used, sizeof text - used, "%s%s%s", i && !j ? "," : "",
                                     i || j ? " " : "", node_name(plan->stages[i].nodes[j]));
    return text;
}

double tensor_at(const Tensor *tensor, size_t index) {
    return code_to_double(tensor->dtype, code_load(tensor->dtype, tensor->data, index));
}

void assert_close(const Tensor *got, const Tensor *expected, double tolerance) {
    ck_assert_msg(shape_equal(&got->shape, &expected->shape), "%s is not %s", tensor_text(got).text,
                  tensor_text(expected).text);
    size_t count = shape_count(&got->shape);
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = isfinite(tensor_at(expected, i)) ? fmax(largest, fabs(tensor_at(expected, i)))
                                                   : largest;
    for (size_t i = 0; i < count; i++) {
        double a = tensor_at(got, i), b = tensor_at(expected, i);
        if (!(a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= tolerance * largest))
            ck_abort_msg("value %zu of %s is %.9g, not %.9g", i, tensor_text(got).text, a, b);
    }
}
