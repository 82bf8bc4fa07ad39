// What an ONNX file says, once it is read and checked, with its nodes in an order that can be
// built.
#pragma once

#include "proto/onnx/onnx.h"
#include "proto/onnx/operator.h"

enum {
    MAX_FILE_NODES = 1 << 17, // with every call of a function expanded; also of initializers
    MAX_FILE_PORTS = 1 << 12,
    MAX_FUNCTIONS = 1 << 12,
    MAX_CALL_DEPTH = 16,
    MAX_EXPANDED_OPERANDS = 1 << 20, // inputs, outputs and attributes of all those nodes
    MAX_ATTRIBUTES = 64,
    MAX_EXTERNAL_FILES = 1 << 12,
};

// ONNX's number for the dtype of strings.
enum { ONNX_STRING = 8 };

// A tensor of strings holds their indices.
typedef struct {
    const char *name;
    Tensor *tensor;
    Labels strings; // `texts` is NULL for numbers
} OnnxTensor;

typedef struct {
    const char *name;
    char type;             // a letter as in Operator, or '?'
    const char *reference; // in a function: the caller's attribute that this stands for, or ""
    size_t count;          // a single value is a list of one
    union {
        const int64_t *integers;
        const float *floats;
        const char *const *strings;
        const OnnxTensor *tensor;
    };
} OnnxAttribute;

typedef struct {
    OnnxAttribute *at;
    size_t count;
} OnnxAttributes;

// Each value of a body has a slot, counted from 1. What is left out has the name "" and slot 0.
typedef struct {
    const char **names;
    size_t *slots;
    size_t count;
} OnnxNames;

// What a node calls.
typedef struct {
    const char *domain, *name, *overload; // the standard domain is ""
} Callee;

typedef enum { DOMAIN_STANDARD, DOMAIN_ML, DOMAIN_MICROSOFT, DOMAIN_COUNT } Domain;

typedef struct OnnxBody OnnxBody;

struct OnnxNode {
    const char *label; // such as `node "dense/MatMul" (MatMul)`
    Callee callee;
    OnnxNames inputs, outputs;
    OnnxAttributes attributes;
    // One of these two is set.
    const Operator *row;
    OnnxBody *function;
    int opset;
};

// The main graph, or a function.
struct OnnxBody {
    Callee callee; // of a function; first, so that one comparison sorts and finds them
    OnnxAttributes defaults;
    int64_t opsets[DOMAIN_COUNT]; // 0 where it is not imported
    OnnxNames inputs, outputs;
    OnnxTensor *initializers; // their slots are the first
    size_t initializer_count;
    OnnxNode *nodes;
    size_t node_count, slot_count;
};

// What a build holds outside its graph, since a refusal leaves a lowering at once.
typedef struct {
    Pool pool;
    Tensor *tensor;
} OnnxScratch;

// A call of a function, or else the main graph.
struct OnnxScope {
    const OnnxNode *caller;
    const OnnxScope *outer;
    int depth;
    OnnxScratch *scratch; // while building
};

typedef struct HeldTensor {
    Tensor *tensor;
    struct HeldTensor *next;
} HeldTensor;

struct OnnxFile {
    OnnxBody graph;
    OnnxPort *inputs, *outputs; // as declared; an output may have DTYPE_NONE
    OnnxBody *functions;
    size_t function_count;
    size_t weight_bytes;
    HeldTensor *tensors;
    Pool pool;
};

// NULL on failure.
OnnxFile *onnx_file_read(const OnnxSource *source, Error *error);
// Accepts NULL.
void onnx_file_destroy(OnnxFile *file);

// Builds its graph. `inputs` is NULL, or what one job brings. NULL on failure.
Graph *onnx_file_build(const OnnxFile *file, GraphOptions *options, Tensor *const *inputs,
                       Error *error);

// The attribute of a node, as the calls that led to it have set it. NULL if it has none.
const OnnxAttribute *onnx_find_attribute(const OnnxNode *node, const OnnxScope *scope,
                                         const char *name);

// For ONNX's number. DTYPE_NONE if gemmd has no such dtype.
DType onnx_dtype(int64_t number);
const char *onnx_dtype_name(int64_t number);
