// Turns a base64 payload into a tensor.
#pragma once

#include "proto/json/field.h"

typedef struct {
    DType dtype;
    Shape shape; // addressable
    bool padded; // each row takes `row_bytes`
    size_t row_bytes;
} Layout;

// `data` is a lifted string. NULL on failure.
Tensor *payload_read_base64(const Field *data, const Layout *layout);
