// What a model takes and gives.
#pragma once

#include "compute/tensor/tensor.h"
#include "proto/buffer.h"
#include "proto/text/nearest.h"

// A dimension that may have any size. Clients know it as -1.
#define ANY_SIZE SIZE_MAX

enum { ANY_RANK = -1 };

// An input or an output, as clients see it.
typedef struct {
    const char *name;
    DType dtype;
    Shape shape;  // with ANY_SIZE, or of ANY_RANK
    bool is_text; // its values are strings, whatever dtype stands for them inside
} ModelPort;

typedef struct {
    const ModelPort *ports;
    size_t count;
} ModelPorts;

typedef struct {
    ModelPorts inputs, outputs; // the outputs are in the order of a job's
} Signature;

// The index of the port with that name, or `ports.count`.
size_t ports_find(ModelPorts ports, const char *name);

// For a name that was not found: `the nearest is "a" (of a, b)`, or `use one of a, b`.
NameList ports_advise(ModelPorts ports, const char *name);

// Refuses a tensor of another dtype, rank or fixed size. `field` is where the client gave it.
bool port_check_type(const ModelPort *port, DType dtype, const Shape *shape, const char *field,
                     Error *error);

// The shape with `size` for each ANY_SIZE.
Shape signature_fill_shape(Shape shape, size_t size);

// As "[-1,384]". One of ANY_RANK is null.
void signature_write_shape(Buffer *out, const Shape *shape);
