// Graphs for tests: building them, running them and comparing what they give.
#pragma once

#include "tests/compute/engines.h"

#include "compute/graph/build.h"

// DIMS(batch, 3)
#define DIMS(...) ((Dims){COUNT_OF(((Dim[]){__VA_ARGS__})), {__VA_ARGS__}})

typedef void Build(Graph *graph, void *context);

// Fails the test if the graph is refused.
Plan *plan_of(Build *build, void *context, Rewriting rewriting);

// The error for a graph that must be refused.
Error refusal_of(Build *build, void *context);

// A job that is not admitted yet. It takes references of its own.
Job graph_job(Plan *plan, Tensor *const *inputs);

// A finished job. Fails the test if it is refused or fails.
Job graph_run(Engine *engine, Plan *plan, Tensor *const *inputs);

// The error for a job that must be refused, or fail.
Error graph_run_error(Engine *engine, Plan *plan, Tensor *const *inputs);

// Takes the tensor.
Value *constant_of(Graph *graph, Tensor *tensor);

// An input of the tensor's dtype and shape, whose first `open_axes` are symbols "0", "1" and so on.
Value *input_like(Graph *graph, const Tensor *tensor, int open_axes);

// "matmul add gelu, layer_norm": the nodes of each stage. It holds until the next call.
const char *plan_text(const Plan *plan);

double tensor_at(const Tensor *tensor, size_t index);

// Each value may be off by `tolerance` of the largest. NaN and infinities must match.
void assert_close(const Tensor *got, const Tensor *expected, double tolerance);
