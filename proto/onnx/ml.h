// The operators of the domain ai.onnx.ml, which scikit-learn's models and their like become.
#pragma once

#include "proto/onnx/operator.h"

// A list of numbers in any dtype, from an attribute.
typedef struct {
    const char *name;
    DType dtype;
    const void *data;
    size_t count;
} Numbers;

// From a list of floats or of integers, or from a tensor. Empty if the attribute is absent.
Numbers ml_floats(const Lowering *node, const char *name);
Numbers ml_integers(const Lowering *node, const char *name);
Numbers ml_tensor(const Lowering *node, const char *name);
// Whichever of two attributes is there. Both may not be.
Numbers ml_either(const Lowering *node, Numbers one, Numbers other);
// Returns the list, or refuses it unless it has `count` entries. `each` is what an entry is for.
Numbers ml_counted(const Lowering *node, Numbers numbers, size_t count, const char *each);

double ml_number(const Numbers *numbers, size_t index);
// One that must be whole and under `count`.
size_t ml_index(const Lowering *node, const Numbers *numbers, size_t index, size_t count);

// Constants: the list as a vector, and as a matrix of so many rows.
Value *ml_vector(const Lowering *node, Numbers numbers, DType dtype);
Value *ml_matrix(const Lowering *node, Numbers numbers, DType dtype, size_t rows);

// The first input as a matrix, of which a vector is one row.
Value *ml_rows(const Lowering *node, DType dtype);

// Scores, in ml_scores.c

// The post_transform attribute, in the order of TreeEnsemble's numbers for it.
typedef enum {
    POST_NONE,
    POST_SOFTMAX,
    POST_LOGISTIC,
    POST_SOFTMAX_ZERO,
    POST_PROBIT
} PostTransform;

PostTransform ml_post_transform(const Lowering *node);
Value *ml_transformed(const Lowering *node, Value *scores, PostTransform transform);

// rows * coefficients' + intercepts, of which there is one, one for each column, or none.
Value *ml_affine(const Lowering *node, Value *rows, size_t columns, const char *intercepts);

// A classifier's labels, as strings or else as integers.
typedef struct {
    Labels strings;
    Numbers integers;
    size_t count;
} Classes;

Classes ml_classes(const Lowering *node, const char *integers);
// Two classes' scores from those of the second, as `total` - score and score.
Value *ml_both_scores(const Lowering *node, Value *second, double total);
// Gives a classifier its outputs: the label with the most `votes`, and the transformed scores.
void ml_classify(Lowering *node, const Classes *classes, Value *votes, Value *scores);

void lower_linear_classifier(Lowering *node);
void lower_linear_regressor(Lowering *node);

// ml_svm.c
void lower_svm_classifier(Lowering *node);
void lower_svm_regressor(Lowering *node);

// ml_trees.c
void lower_tree_classifier(Lowering *node);
void lower_tree_regressor(Lowering *node);
void lower_tree_ensemble(Lowering *node);

// ml_categories.c
void lower_label_encoder(Lowering *node);
void lower_one_hot_encoder(Lowering *node);
