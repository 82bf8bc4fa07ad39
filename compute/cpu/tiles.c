// Operands are located once for a stage, and not once for each run of values.
#include "compute/cpu/tiles.h"

static bool is_along(const ViewAxis *axis, size_t stride) {
    return axis->stride == stride && axis->block == 1;
}

static bool locate(const View *view, size_t row_length, RowLink *link) {
    const ViewAxis *axes = view->axes;
    link->operand = (const float *)view->tensor->data + view->first;
    link->varies_by_column = axes[0].stride != 0;
    if (view->axis_count == 1) {
        link->row_step = link->varies_by_column ? row_length : 0;
        return axes[0].stride == 0 || is_along(axes, 1);
    }
    link->row_step = axes[1].stride;
    return view->axis_count == 2 && axes[0].extent == row_length && axes[1].block == 1 &&
           (axes[0].stride == 0 || is_along(axes, 1));
}

static bool as_row_link(const Link *link, size_t row_length, RowLink *out) {
    const Tensor *operand = link->other.data.tensor;
    *out = (RowLink){.op = link->op, .constant = (float)link->factor};
    if (link->lane != DTYPE_FP32 || link->result != DTYPE_FP32)
        return false;
    if (!link->binary)
        return true;
    bool commutes = link->op == OP_ADD || link->op == OP_MUL;
    if (!commutes && (link->swap || (link->op != OP_SUB && link->op != OP_MAX)))
        return false;
    out->operand = &out->constant;
    return !operand || (operand->dtype == DTYPE_FP32 && reader_is_plain(&link->other) &&
                        link->factor == 1 && locate(&link->other.data, row_length, out));
}

void epilogue_expect_rows(Epilogue *epilogue, size_t row_length) {
    const Chain *chain = &epilogue->chain;
    size_t count = 0;
    if (chain->link_count > MAX_ROW_LINKS || epilogue->sink.take ||
        chain->output->dtype != DTYPE_FP32)
        return;
    for (size_t i = 0; i < chain->link_count; i++) {
        const Link *link = &chain->links[i];
        if (!as_row_link(link, row_length, &epilogue->row_links[count]))
            return;
        count += link->op != OP_CAST;
    }
    epilogue->row_link_count = count;
    epilogue->row_length = row_length;
}

// The values go to the output with the first links, and any later ones work on them there.
static void apply_row_links(const Epilogue *epilogue, Tile tile) {
    const Kernels *kernels = epilogue->kernels;
    const RowLink *link = epilogue->row_links, *end = link + epilogue->row_link_count;
    float *out = epilogue->chain.output->data,
          *corner = out + tile.row * tile.row_length + tile.column;
    do {
        size_t count = 0;
        while (link + count < end && link[count].operand)
            count++;
        kernels->apply_row_links(&tile, link, count, out);
        tile.values = (const uint8_t *)corner;
        tile.stride = tile.row_length * sizeof(float);
        tile.dtype = DTYPE_FP32;
        for (link += count; link < end && !link->operand; link++)
            for (size_t row = 0; row < tile.rows; row++)
                kernels->lanes[DTYPE_FP32]->unary(link->op, corner + row * tile.row_length,
                                                  corner + row * tile.row_length, tile.columns);
    } while (link < end);
}

void epilogue_apply_tile(const Epilogue *epilogue, const Tile *tile, Scratch *scratch) {
    size_t position = tile->row * tile->row_length + tile->column;
    if (epilogue->row_length && tile->columns % PANEL == 0 &&
        (tile->dtype == DTYPE_FP32 || tile->dtype == DTYPE_INT32)) {
        apply_row_links(epilogue, *tile);
    } else if (tile->columns == tile->row_length &&
               tile->stride == dtype_bytes(tile->dtype, tile->columns)) {
        epilogue_apply(epilogue, position, tile->rows * tile->columns, tile->dtype, tile->values,
                       scratch);
    } else {
        for (size_t i = 0; i < tile->rows; i++, position += tile->row_length)
            epilogue_apply(epilogue, position, tile->columns, tile->dtype,
                           tile->values + i * tile->stride, scratch);
    }
}

static Patch patch_of(const void *matrix, size_t size, size_t row_step, size_t row, size_t column) {
    return (Patch){(const uint8_t *)matrix + (row * row_step + column) * size, row_step * size};
}

size_t epilogue_patches(const Epilogue *epilogue, size_t row, size_t column, Patch *patches,
                        size_t room) {
    const Tensor *output = epilogue->chain.output;
    const Shape *shape = &epilogue->chain.shape;
    size_t count = 0;
    if (!epilogue->sink.take && shape->rank > 0)
        patches[count++] = patch_of(output->data, dtype_bits(output->dtype) / 8,
                                    shape->dims[shape->rank - 1], row, column);
    for (size_t i = 0; i < epilogue->row_link_count && count < room; i++) {
        const RowLink *link = &epilogue->row_links[i];
        if (link->varies_by_column && link->row_step)
            patches[count++] = patch_of(link->operand, sizeof(float), link->row_step, row, column);
    }
    return count;
}
