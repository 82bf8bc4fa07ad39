// What a model takes and gives.
#pragma once

#include "compute/steps/list.h"
#include "proto/buffer.h"

// A dimension that may have any size. Clients know it as -1.
#define ANY_SIZE SIZE_MAX

typedef enum { OUTPUT_VALUES, OUTPUT_INDICES, OUTPUT_KIND_COUNT } OutputKind;

extern const char *const OUTPUT_NAMES[OUTPUT_KIND_COUNT];

typedef struct {
    char input_name[VARIABLE_SIZE];
    DType input_dtype, output_dtype;
    Shape input_shape, output_shape; // with ANY_SIZE
    bool declares_width;             // the definition itself gives the input's last axis
    bool has_indices;                // it ends in top_k: int64, of the output's shape
} Signature;

// Checks an unchecked list against the signature's input, which takes no memory, and fills in
// the output. The input's last axis, if open, gets the size that the steps demand of it.
bool signature_infer(Signature *signature, const StepList *list, Error *error);

// The shape with `size` for each ANY_SIZE.
Shape signature_fill_shape(Shape shape, size_t size);

// As "[-1,384]".
void signature_write_shape(Buffer *out, const Shape *shape);
