// Reference-counted, row-major tensors.
//
// Whoever creates a tensor fills it before sharing it. From then on it is read-only, and any thread
// may read, retain and release it.
#pragma once

#include <stdatomic.h>

#include "compute/base/error.h"
#include "compute/tensor/dtype.h"
#include "compute/tensor/shape.h"

typedef struct Tensor Tensor;

// What a zero point does to the data, which decides how exactly it can be multiplied.
typedef enum {
    SHIFT_NONE,
    SHIFT_IN_RANGE, // integers that the data's own dtype holds
    SHIFT_WIDE,     // other integers
    SHIFT_FLOAT,
} Shift;

// Gives a tensor the meaning (data - zero_point) * scale. Either part may be NULL. Each has rank 0
// or the rank of the data, with dimensions of 1 or ceil(dimension / block).
typedef struct {
    Tensor *scale;
    Tensor *zero_point;
    Shift shift;
    bool blocked;           // whether `block` was asked for
    size_t block[MAX_RANK]; // all 1 unless blocked
} Quantisation;

// A form of a stored tensor that a back end keeps for as long as the tensor lives.
typedef struct Derived {
    struct Derived *next;
    void (*destroy)(struct Derived *);
} Derived;

struct Tensor {
    DType dtype;
    Shape shape;
    void *data; // aligned for the dtype; sub-byte values are packed with no row padding
    Quantisation quantisation;

    // Only the operands of a running node have these. Without strides, `first` is 0.
    const size_t *strides; // between entries, which may wrap around to step back; or NULL
    size_t first;          // the entry of the first value
    bool on_device;        // `data` is the GPU's

    // Set for bare numbers only: the same numbers read as fp64, used beside an fp64 operand. Owned.
    Tensor *as_fp64;
    int16_t *excess; // by how much each exceeds that, if fp64 lacks one that 64 bits hold; owned

    // Set by the store: the tensor will be used again, so packing it once pays.
    bool stored;
    bool expendable;     // only products read it, all alike, so its packed form can replace `data`
    atomic_bool is_shed; // which has happened
    Derived *derived;    // compute thread only

    // For range.h.
    struct {
        atomic_bool known;
        _Atomic double low, high; // `low` is NaN unless all values are whole
    } range;

    // For append.h. Set `mapped` where the data lies in a read-only MAP_SHARED mapping.
    bool mapped;
    atomic_bool appended_to;
    Tensor *origin; // the first version of a tensor that has grown; owned

    atomic_size_t references;
    void (*release_data)(void *owner);
    void *data_owner;
};

// The data is uninitialised, except that the spare bits of the last byte are 0. NULL on failure.
Tensor *tensor_create(DType dtype, const Shape *shape, Error *error);

// A tensor over bytes that someone else holds. `release(owner)` is called when the tensor dies, or
// at once on failure. `release` may be NULL.
Tensor *tensor_wrap(DType dtype, const Shape *shape, void *data, void (*release)(void *),
                    void *owner, Error *error);

// The same bytes under a shape with as many values, without quantisation. It retains `tensor`.
Tensor *tensor_reshape(Tensor *tensor, const Shape *shape, Error *error);

// Both accept NULL.
Tensor *tensor_retain(Tensor *tensor);
void tensor_release(Tensor *tensor);

// Makes bare numbers that nobody else sees plain fp32.
void tensor_forget_bare(Tensor *tensor);

// Whether it has strides or lies in order.
void tensor_strides(const Tensor *tensor, size_t strides[MAX_RANK]);

// Of the data alone.
size_t tensor_bytes(const Tensor *tensor);

static inline bool tensor_is_quantised(const Tensor *tensor) {
    return tensor->quantisation.scale || tensor->quantisation.zero_point;
}

// With its scales and zero points. Accepts NULL.
size_t tensor_whole_bytes(const Tensor *tensor);
