// Feeds an existing tensor to an epilogue.
#pragma once

#include "compute/cpu/epilogue.h"

typedef struct {
    TensorReader source;
    const Epilogue *epilogue;
    DType dtype; // in which the source is read
    size_t count, task_values;
} Map;

// The source is broadcast to the epilogue's shape, and read in `lane` if it is quantised. The work
// borrows all the arguments.
Work map_begin(Map *map, const Tensor *source, DType lane, const Epilogue *epilogue);
