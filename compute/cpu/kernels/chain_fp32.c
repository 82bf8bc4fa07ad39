// Takes a tile through several arithmetic links at once, with its values in registers throughout.
#include "compute/cpu/kernels/target.h"

enum { WIDTH = 4 };

INLINE Floats larger(Floats a, Floats b) {
    Ints takes_a = (a > b) | (a != a); // NOLINT(misc-redundant-expression): true for NaN
    return (Floats)(((Ints)a & takes_a) | ((Ints)b & ~takes_a));
}

#define EACH_VECTOR(...)                                                                           \
    UNROLLED                                                                                       \
    for (size_t v = 0; v < width; v++)                                                             \
    __VA_ARGS__

INLINE void apply_vectors(const Tile *tile, const RowLink *links, const RowLink *end, size_t row,
                          size_t column, size_t width, float *out) {
    Floats x[WIDTH], y[WIDTH];
    const Floats *values =
        (const Floats *)(tile->values + row * tile->stride + column * sizeof(float));
    EACH_VECTOR(x[v] = values[v]);
    if (tile->dtype == DTYPE_INT32)
        EACH_VECTOR(x[v] = __builtin_convertvector((Ints)x[v], Floats));
    row += tile->row;
    column += tile->column;
    for (const RowLink *link = links; link < end; link++) {
        const float *operand = link->operand + row * link->row_step;
        if (link->varies_by_column)
            EACH_VECTOR(y[v] = ((const Floats *)(operand + column))[v]);
        else
            EACH_VECTOR(y[v] = BROADCAST(Floats, *operand));
        if (link->op == OP_ADD)
            EACH_VECTOR(x[v] += y[v]);
        else if (link->op == OP_MUL)
            EACH_VECTOR(x[v] *= y[v]);
        else if (link->op == OP_SUB)
            EACH_VECTOR(x[v] -= y[v]);
        else
            EACH_VECTOR(x[v] = larger(x[v], y[v]));
    }
    EACH_VECTOR(((Floats *)(out + row * tile->row_length + column))[v] = x[v]);
}

void ISA_NAME(apply_row_links)(const Tile *given, const RowLink *links, size_t count, float *out) {
    const Tile tile = *given; // a copy, because a store through a vector could change any field
    for (size_t row = 0; row < tile.rows; row++) {
        size_t column = 0;
        for (; column + (size_t)WIDTH * LANES <= tile.columns; column += (size_t)WIDTH * LANES)
            apply_vectors(&tile, links, links + count, row, column, WIDTH, out);
        for (; column < tile.columns; column += LANES)
            apply_vectors(&tile, links, links + count, row, column, 1, out);
    }
}
