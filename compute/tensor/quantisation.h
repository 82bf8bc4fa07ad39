// Checks scales and zero points against the tensor they describe, so none lands on a wrong axis.
#pragma once

#include "compute/tensor/tensor.h"

// Quantisation as a client wrote it. Whoever fills it owns the tensors.
typedef struct {
    Tensor *scale;
    Tensor *zero_point;
    bool automatic; // "scale": "auto"; targets only
    bool has_axis;
    int axis; // negative counts from the end
    bool has_block;
    Shape block;
} QuantisationSpec;

void quantisation_spec_clear(QuantisationSpec *spec);

// Fills `result`, with references of its own, for data of `dtype` and `shape`. `field` names the
// object that holds the spec. An automatic spec yields the block alone.
bool quantisation_resolve(const QuantisationSpec *spec, DType dtype, const Shape *shape,
                          const char *field, Quantisation *result, Error *error);

// The shape of the scales that an automatic spec, already resolved, makes for data of `shape`.
Shape quantisation_automatic_shape(const QuantisationSpec *spec, const Shape *shape);

// A copy with references of its own.
Quantisation quantisation_share(const Quantisation *quantisation);
void quantisation_clear(Quantisation *quantisation);
