// Turns what is stored of a model into the model that is served.
#pragma once

#include "proto/onnx/onnx.h"
#include "server/models/options.h"
#include "server/store/model_source.h"

BuildModel build_model;

// For a source that has its bytes and its limit. It gets the options' weights.
Model *build_onnx_model(const char *name, OnnxSource source, const ModelOptions *options,
                        Error *error);
