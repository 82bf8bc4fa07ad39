// An ONNX operator is a row of a table, and a function that builds one node of it with build.h.
//
// A node is checked against its row before anything is built: the opset, the number of inputs and
// outputs, and the names and types of its attributes. A refusal names the node by itself.
#pragma once

#include "compute/base/checked.h"
#include "compute/graph/build.h"

// The strings that a value stands for: it holds int64 indices of them. They live with the graph.
typedef struct {
    const char *const *texts;
    size_t count;
} Labels;

typedef struct OnnxNode OnnxNode;
typedef struct OnnxScope OnnxScope;

// One node, while it is being built.
typedef struct {
    Graph *graph;
    int opset;   // of the operator's domain
    int variant; // from its row
    // An input that is left out is NULL. So are those beyond `input_count`, up to the row's most.
    Value **inputs;
    size_t input_count;
    // To be filled. There is room for the row's most, and what the node does not ask for is
    // dropped.
    Value **outputs;
    size_t output_count;
    // Of the first output. They start as those of the first input, if the row `carries_labels`.
    Labels labels;

    const OnnxNode *node;
    const OnnxScope *scope;
} Lowering;

enum { MANY = 1 << 16 };

typedef struct {
    const char *name;
    void (*lower)(Lowering *node);
    int since; // the first opset in which the operator means what `lower` takes it to
    int least_inputs, most_inputs; // the first `least_inputs` may not be left out
    int most_outputs;
    // Such as "axis:i pads:I!". The types are i, f, s and t, for an integer, a float, a string and
    // a tensor; a capital for a list of them; and ! after one that must be there. May be NULL.
    const char *attributes;
    int variant;         // tells apart the rows that share a function
    bool carries_labels; // its first input may stand for strings, which any other row refuses
} Operator;

// A table of the operators of one domain, which ends with a row without a name.
extern const Operator ML_OPERATORS[];

#define refuse(node, ...) graph_refuse((node)->graph, ERROR_INVALID_DATA, __VA_ARGS__)

// Zeroed. It lives until the graph is built.
void *lowering_alloc(const Lowering *node, size_t count, size_t size);

// Attributes. Lists are empty where the attribute is absent, and live until the graph is built.

typedef struct {
    const int64_t *at;
    size_t count;
} Integers;

typedef struct {
    const float *at;
    size_t count;
} Floats;

bool has_attribute(const Lowering *node, const char *name);
int64_t integer_attribute(const Lowering *node, const char *name, int64_t otherwise);
// An integer that must be 0 or 1.
bool flag_attribute(const Lowering *node, const char *name, bool otherwise);
double float_attribute(const Lowering *node, const char *name, double otherwise);
const char *string_attribute(const Lowering *node, const char *name, const char *otherwise);
// The place of a string among `choices`, such as "none add mul". Absent, it is the first.
int choice_attribute(const Lowering *node, const char *name, const char *choices);
// The same for each of a list of strings.
Integers choices_attribute(const Lowering *node, const char *name, const char *choices);
Integers integers_attribute(const Lowering *node, const char *name);
Floats floats_attribute(const Lowering *node, const char *name);
// These are copied into the graph, so they can be an output's labels.
Labels strings_attribute(const Lowering *node, const char *name);
// Borrowed, and ready for graph_constant. NULL if absent. A tensor of strings is refused, unless
// `labels` is given: the result then holds their indices.
Tensor *tensor_attribute(const Lowering *node, const char *name, Labels *labels);
// One that holds ONNX's number for a dtype.
DType dtype_attribute(const Lowering *node, const char *name, DType otherwise);

// Inputs and outputs

// Whether the node gives this output a name.
bool wants_output(const Lowering *node, size_t index);

// Makes an axis that may count from the end count from 0, or refuses it.
int checked_axis(const Lowering *node, int64_t axis, int rank);

// Refuses an input, which is not left out, unless its rank is in this range.
void require_rank(const Lowering *node, size_t input, int least, int most);
