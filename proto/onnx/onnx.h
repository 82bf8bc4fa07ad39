// Reads ONNX files into plans. A model never changes, so any thread may use, retain and release it.
#pragma once

#include "compute/graph/build.h"
#include "compute/plan/plan.h"

// Whether the first bytes of an upload are those of an ONNX file, and so not JSON.
bool onnx_is_model(const char *bytes, size_t size);

typedef struct {
    const char *bytes;
    size_t size;
    // They are a read-only mapping of a file. The reader gives its pages back as it copies weights
    // out, so that these are not in memory twice.
    bool mapped;
} OnnxBytes;

// Gives the whole of a file of external data, which must stay until onnx_read returns. The name is
// relative to the model's folder and has no ".." in it. Each name is asked for once.
typedef bool OnnxOpen(void *context, const char *name, OnnxBytes *file, Error *error);

typedef struct {
    OnnxBytes file;
    OnnxOpen *open; // if NULL, a file that needs external data is refused
    void *context;
    size_t max_value_bytes; // as in GraphOptions
    WeightOptions weights;
    Rewriting rewriting;
} OnnxSource;

enum { ONNX_OPEN = -1 };

typedef struct {
    const char *name;
    DType dtype;
    int rank;                         // or ONNX_OPEN
    int64_t sizes[MAX_RANK];          // each may be ONNX_OPEN
    const char *size_names[MAX_RANK]; // of the open ones; NULL where the file gives none
    const char *const *labels;        // as in Port: only for outputs, whose dtype is then int64
    size_t label_count;
} OnnxPort;

typedef struct OnnxFile OnnxFile;

typedef struct {
    // In the order of the inputs and outputs of every plan.
    OnnxPort *inputs, *outputs;
    size_t input_count, output_count;
    Plan *plan;          // NULL where sizes depend on the values of inputs, or an input has no rank
    int64_t opset;       // of the standard operators; 0 if the file uses none
    size_t node_count;   // as the file has them
    size_t weight_bytes; // likewise

    // The reader's own.
    OnnxFile *file; // kept only if there is no plan
    GraphOptions options;
    Pool pool;
    atomic_size_t references;
} OnnxModel;

// NULL on failure. Once it has returned, nothing points into the source's bytes.
OnnxModel *onnx_read(const OnnxSource *source, Error *error);

// A reference to the plan for a job with these inputs, which are in the model's order. That is the
// model's own plan if it has one. Else one is built, which may compute a part of the graph, and
// which suits these very inputs only. NULL on failure.
Plan *onnx_plan(const OnnxModel *model, Tensor *const *inputs, Error *error);

// Both accept NULL.
OnnxModel *onnx_retain(OnnxModel *model);
void onnx_release(OnnxModel *model);
