// A model that is read from an ONNX file.
#pragma once

#include "proto/model/model.h"
#include "proto/onnx/onnx.h"

// `precision` is NULL unless one was chosen. Nothing in the model points into the source's bytes.
// NULL on failure.
Model *model_read_onnx(const char *name, const OnnxSource *source, const Precision *precision,
                       Error *error);
