// Gives the values of a stage the tensors that they have in one job.
#pragma once

#include "compute/plan/fuse.h"
#include "compute/run/job.h"

// A tensor that describes memory which something else holds.
typedef struct {
    Tensor tensor;
    size_t strides[MAX_RANK];
} Borrowed;

typedef struct {
    const Job *job;
    char *arena;           // NULL for a job that only packs, whose values have no data
    Tensor *const *inputs; // the job's, or a GPU's copies of them
    Tensor **output_slots;

    // Only where the arena is a GPU's, and so holds the outputs too.
    void *(*locate)(const Tensor *tensor); // finds a tensor's data there
    DType half;                            // that activations are kept in, or DTYPE_NONE

    // Room for any one stage.
    Tensor **tensors;
    Borrowed *borrowed;
    size_t borrowed_count;
} Operands;

// Of that room and of `output_slots`.
size_t operands_bytes(const Plan *plan);

// `memory` has that size, and need not be zeroed.
void operands_init(Operands *operands, const Job *job, void *memory);

// What was bound before no longer holds.
bool operands_bind(Operands *operands, const Stage *stage, BoundStage *bound, Error *error);

// Makes the host's tensor for a node's output, if the job's outputs need it.
bool operands_create_output(Operands *operands, const Value *root, Error *error);

// Fills the job's outputs from `output_slots`.
bool operands_hand_over(Operands *operands, Job *job);

void operands_clear(Operands *operands);
