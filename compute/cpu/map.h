// Feeds an existing tensor to an epilogue, as it is or with each row normalised.
#pragma once

#include "compute/cpu/epilogue.h"

typedef struct {
    TensorReader source;
    const Step *step; // the first that the values go through
    const Epilogue *epilogue;
    DType dtype; // in which the source is read
    size_t count, task_values;
} Map;

// The source is broadcast to the epilogue's shape. The work borrows all the arguments.
Work map_begin(Map *map, const Tensor *source, const Step *step, const Epilogue *epilogue);
