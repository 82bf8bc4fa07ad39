// The kernels of the nodes that head a stage, but for the GEMM.
//
// Each is one function that gives the node's next work. It is called until that has no tasks, or
// the error is set. The tasks hand their values to the epilogue by position, in any order.
#pragma once

#include "compute/cpu/epilogue.h"
#include "compute/graph/graph.h"

enum { HEAD_STATE_BYTES = 2048 };

#define HEAD_HOLDS(State) _Static_assert(sizeof(State) <= HEAD_STATE_BYTES, #State " must fit")

typedef struct {
    const Kernels *kernels;
    const Node *node;
    const int64_t *sizes;
    Tensor *const *inputs;
    Tensor *const *outputs; // of the stage
    const Tensor *source;   // the input that an element-wise node starts from
    Epilogue *epilogue;
    Error *error;
    size_t turn; // how many works it has given
    void *state; // the kernel's own, and not zeroed
    void *block; // from head_alloc
} Head;

static const Work NO_WORK;

typedef Work HeadKernel(Head *head);

HeadKernel map_work, select_work, normalise_work, reduce_work, attention_work, fit_scales_work,
    gather_work, scatter_work, assemble_work, counting_work, trees_work, coupling_work,
    thin_product_work;

extern HeadKernel *const HEAD_KERNELS[PRIMITIVE_COUNT];

// One zeroed block, which lasts as long as the stage. NULL, with the error set, if memory is short.
void *head_alloc(Head *head, size_t count, size_t size);

// For a kernel that makes values a run at a time: `make` fills at most RUN of them from `position`
// on, in the buffer or elsewhere, and returns them in `dtype`. This comes first in its state.
typedef struct Maker {
    const Head *head;
    const void *(*make)(struct Maker *maker, size_t position, size_t count, Scratch *scratch);
    DType dtype;
    size_t count, task_values;
} Maker;

Work maker_begin(Maker *maker, const Head *head,
                 const void *(*make)(Maker *, size_t position, size_t count, Scratch *),
                 DType dtype);
