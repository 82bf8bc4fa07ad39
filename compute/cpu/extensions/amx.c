// The int8 and bf16 families on AMX. Sixteen lines of a panel are already a tile of b.
//
// Tiles 0 to 3 hold the sums of two groups of rows by two panels, 4 and 5 the groups' values of a,
// and 6 and 7 the panels' lines.
#include <stdalign.h>

#include "compute/cpu/kernels/target.h"

enum { GROUP = 16, STEP_LINES = 16, TILE_COUNT = 8 };

typedef struct {
    alignas(CACHE_LINE) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} TileConfig;

// Tiles get just the rows there are, so that no load or store passes them.
static void configure(size_t rows) {
    uint8_t upper = (uint8_t)size_min(rows, GROUP), lower = (uint8_t)(rows - upper);
    TileConfig wanted = {
        .palette = 1, .rows = {upper, upper, lower, lower, upper, lower, STEP_LINES, STEP_LINES}};
    for (size_t tile = 0; tile < TILE_COUNT; tile++)
        wanted.row_bytes[tile] = wanted.rows[tile] ? CACHE_LINE : 0;
    // Reading it back is much cheaper than loading it, and right whatever else the thread ran.
    TileConfig present = {0};
    TILES_READ_CONFIG(&present);
    if (present.palette != wanted.palette ||
        memcmp(present.rows, wanted.rows, sizeof wanted.rows) != 0 ||
        memcmp(present.row_bytes, wanted.row_bytes, sizeof wanted.row_bytes) != 0)
        TILES_CONFIGURE(&wanted);
}

// Which tiles of sums are in use.
typedef struct {
    Family family;
    bool two_groups, two_panels;
} Block;

#define DOT(block, sums, a, b)                                                                     \
    do {                                                                                           \
        if ((block).family == FAMILY_INT8)                                                         \
            TILE_DOT_BYTES(sums, a, b);                                                            \
        else                                                                                       \
            TILE_DOT_BF16(sums, a, b);                                                             \
    } while (0)

INLINE void step(Block block, const uint8_t *rows, size_t row_stride, const uint8_t *lines,
                 size_t panel_stride) {
    TILE_LOAD(4, rows, row_stride);
    TILE_LOAD(6, lines, CACHE_LINE);
    DOT(block, 0, 4, 6);
    if (block.two_panels) {
        TILE_LOAD(7, lines + panel_stride, CACHE_LINE);
        DOT(block, 1, 4, 7);
    }
    if (block.two_groups) {
        TILE_LOAD(5, rows + GROUP * row_stride, row_stride);
        DOT(block, 2, 5, 6);
    }
    if (block.two_groups && block.two_panels)
        DOT(block, 3, 5, 7);
}

// The last few lines, through copies that are padded with zeros.
INLINE void short_step(Block block, const Strip *strip, const uint8_t *lines, size_t done) {
    alignas(CACHE_LINE) uint8_t a[2 * GROUP][CACHE_LINE] = {0}, b[2][STEP_LINES * CACHE_LINE] = {0};
    size_t count = strip->weights.line_count - done;
    for (size_t row = 0; row < strip->row_count; row++)
        memcpy(a[row], strip->rows + row * ROW_STRIDE + done * sizeof(uint32_t),
               count * sizeof(uint32_t));
    for (size_t panel = 0; panel <= block.two_panels; panel++)
        memcpy(b[panel], lines + panel * strip->weights.stride + done * CACHE_LINE,
               count * CACHE_LINE);
    step(block, (const uint8_t *)a, sizeof a[0], (const uint8_t *)b, sizeof b[0]);
}

#define EACH_TILE_OF_SUMS(block, action, sums, stride)                                             \
    do {                                                                                           \
        action(0, sums, stride);                                                                   \
        if ((block).two_panels)                                                                    \
            action(1, (sums) + CACHE_LINE, stride);                                                \
        if ((block).two_groups)                                                                    \
            action(2, (sums) + GROUP * (stride), stride);                                          \
        if ((block).two_groups && (block).two_panels)                                              \
            action(3, (sums) + GROUP * (stride) + CACHE_LINE, stride);                             \
    } while (0)
#define ZERO(tile, sums, stride) TILE_ZERO(tile)

INLINE void multiply_block(Block block, const Strip *strip, size_t panel) {
    const Panels *weights = &strip->weights;
    const uint8_t *lines = weights->lines + panel * weights->stride;
    if (strip->start)
        EACH_TILE_OF_SUMS(block, TILE_LOAD, (const uint8_t *)strip->start + panel * CACHE_LINE,
                          strip->start_stride);
    else
        EACH_TILE_OF_SUMS(block, ZERO, 0, 0);
    size_t line = 0, fetched = 0;
    for (; line + STEP_LINES <= weights->line_count; line += STEP_LINES) {
        for (; fetched < (line + STEP_LINES) * strip->ahead_step; fetched += CACHE_LINE)
            for (size_t i = panel; i <= panel + block.two_panels; i++)
                __builtin_prefetch(strip->ahead + i * strip->ahead_stride + fetched, 0, 2);
        step(block, strip->rows + line * sizeof(uint32_t), ROW_STRIDE, lines + line * CACHE_LINE,
             weights->stride);
    }
    if (line < weights->line_count)
        short_step(block, strip, lines, line);
    EACH_TILE_OF_SUMS(block, TILE_STORE, (uint8_t *)strip->sums + panel * CACHE_LINE,
                      strip->sums_stride);
}

INLINE void multiply_strip(Family family, const Strip *given) {
    const Strip strip = *given;
    configure(strip.row_count);
    for (size_t panel = 0; panel < strip.weights.count; panel += 2)
        multiply_block((Block){family, strip.row_count > GROUP, panel + 1 < strip.weights.count},
                       &strip, panel);
}

static void multiply_int8(const Strip *strip) {
    // Memory sets the pace for so few rows, and exact sums are the same on either unit.
    enum { VECTOR_ROWS = 4 };
    extern const Microkernel avx512_gemm_int8[FORMAT_COUNT];
    if (strip->row_count <= VECTOR_ROWS)
        avx512_gemm_int8[FORMAT_Q8].multiply(strip);
    else
        multiply_strip(FAMILY_INT8, strip);
}

static void multiply_bf16(const Strip *strip) {
    multiply_strip(FAMILY_BF16, strip);
}

void ISA_NAME(install)(Kernels *kernels) {
    kernels->gemm[FAMILY_INT8][FORMAT_Q8] =
        (Microkernel){multiply_int8, 2 * GROUP, sizeof(int8_t), 4 * BYTE_SPEED, 0};
    kernels->gemm[FAMILY_BF16][FORMAT_BF16] =
        (Microkernel){multiply_bf16, 2 * GROUP, sizeof(uint16_t), 8 * FLOAT_SPEED, 0};
}
