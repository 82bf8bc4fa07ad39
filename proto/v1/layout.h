// Turns bytes of a stated layout, as base64 or in a binary body, into a tensor.
#pragma once

#include "proto/json/field.h"

typedef struct {
    DType dtype;
    Shape shape; // addressable
    bool padded; // each row takes `row_bytes`
    size_t row_bytes;
} Layout;

// `data` is a lifted string. NULL on failure.
Tensor *layout_read_base64(const Field *data, const Layout *layout);

// `offset` counts from the start of a binary body's tail. NULL on failure.
Tensor *layout_read_tail(const Field *offset, const Layout *layout);
