// AMX's tile instructions in software. It aborts wherever the hardware would fault.
#pragma once

#include <stdlib.h>

#include "tests/compute/models/avx512_bf16.h"

enum { MODEL_TILES = 8, MODEL_ROWS = 16, ROW_BYTES_AT = 16, ROWS_AT = 48 };

static _Thread_local struct {
    uint8_t config[64];
    Words tiles[MODEL_TILES][MODEL_ROWS];
} unit;

static size_t tile_rows(size_t tile) {
    return unit.config[ROWS_AT + tile];
}

static size_t tile_row_bytes(size_t tile) {
    return unit.config[ROW_BYTES_AT + 2 * tile] | unit.config[ROW_BYTES_AT + 2 * tile + 1] << 8;
}

static void require(bool condition) {
    if (!condition)
        abort();
}

static void model_configure(const void *config) {
    memset(&unit, 0, sizeof unit);
    memcpy(unit.config, config, sizeof unit.config);
    require(unit.config[0] == 1);
    for (size_t i = 1; i < ROW_BYTES_AT; i++)
        require(unit.config[i] == 0);
    for (size_t tile = 0; tile < 2 * MODEL_TILES; tile++)
        require(tile_rows(tile) <= (tile < MODEL_TILES ? MODEL_ROWS : 0) &&
                tile_row_bytes(tile) <= sizeof(Words) && !tile_rows(tile) == !tile_row_bytes(tile));
}

static void model_zero(size_t tile) {
    require(tile_rows(tile) > 0);
    memset(unit.tiles[tile], 0, sizeof unit.tiles[tile]);
}

static void model_load(size_t tile, const uint8_t *rows, size_t stride) {
    model_zero(tile);
    for (size_t row = 0; row < tile_rows(tile); row++)
        memcpy(&unit.tiles[tile][row], rows + row * stride, tile_row_bytes(tile));
}

static void model_store(size_t tile, uint8_t *rows, size_t stride) {
    require(tile_rows(tile) > 0);
    for (size_t row = 0; row < tile_rows(tile); row++)
        memcpy(rows + row * stride, &unit.tiles[tile][row], tile_row_bytes(tile));
}

static void check_shapes(size_t sums, size_t a, size_t b) {
    require(sums != a && sums != b && a != b && tile_rows(sums) > 0);
    require(tile_rows(sums) == tile_rows(a) && tile_row_bytes(sums) == tile_row_bytes(b) &&
            tile_row_bytes(a) == 4 * tile_rows(b));
}

static void model_dot_bytes(size_t sums, size_t a, size_t b) {
    check_shapes(sums, a, b);
    for (size_t row = 0; row < tile_rows(sums); row++)
        for (size_t k = 0; k < tile_rows(b); k++)
            unit.tiles[sums][row] = dot_bytes(unit.tiles[sums][row], unit.tiles[b][k],
                                              BROADCAST(Words, unit.tiles[a][row][k]));
}

// The even and the odd products are summed apart, and then both added to the tile.
static void model_dot_bf16(size_t sums, size_t a, size_t b) {
    check_shapes(sums, a, b);
    for (size_t row = 0; row < tile_rows(sums); row++) {
        Words even = {0}, odd = {0}, *total = &unit.tiles[sums][row];
        for (size_t k = 0; k < tile_rows(b); k++) {
            Words pair = BROADCAST(Words, unit.tiles[a][row][k]);
            even = add_bf16_product(even, pair, unit.tiles[b][k], false);
            odd = add_bf16_product(odd, pair, unit.tiles[b][k], true);
        }
        Floats both = flushed((Words)((Floats)even + (Floats)odd));
        *total = (Words)flushed((Words)(flushed(*total) + both));
    }
}

#define TILES_CONFIGURE model_configure
#define TILES_READ_CONFIG(out) memcpy(out, unit.config, sizeof unit.config)
#define TILE_ZERO model_zero
#define TILE_LOAD model_load
#define TILE_STORE model_store
#define TILE_DOT_BYTES model_dot_bytes
#define TILE_DOT_BF16 model_dot_bf16
