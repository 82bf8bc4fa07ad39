// Sketches rows and queries. Whatever enters a bound is rounded to its safe side.
#include "compute/search/vectors.h"

#include <float.h>
#include <math.h>

#include "compute/base/memory.h"
#include "compute/search/nearness.h"

enum { BLOCK_VALUE_BYTES = 4 << 20, MAX_ROW_CODE = SKETCH_ZERO - 1, MAX_QUERY_CODE = 127 };

// 32 roundings of fp32. A bound takes eight, and an exact score far less than one.
static const double SLACK = 0x1p-19;

size_t mask_count(const RowMask *mask) {
    size_t count = 0;
    for (size_t i = 0; i < MASK_WORDS; i++)
        count += (size_t)__builtin_popcountll(mask->words[i]);
    return count;
}

bool block_init(VectorBlock *block, const VectorFormat *format, size_t wanted) {
    size_t most = size_min(MAX_BLOCK_ROWS, BLOCK_VALUE_BYTES / vector_bytes(format));
    size_t capacity = round_up(size_clamp(wanted, 1, most), SKETCH_ROWS);
    size_t sketches = capacity / SKETCH_ROWS * sketch_bytes(format);
    size_t values = capacity * vector_bytes(format);
    uint8_t *memory =
        memory_resize_for(USE_STORAGE, NULL, sketches + values + capacity * sizeof(RowKey));
    if (!memory)
        return false;
    memset(memory, 0, sketches);
    *block =
        (VectorBlock){capacity, memory, memory + sketches, (RowKey *)(memory + sketches + values)};
    return true;
}

void block_clear(VectorBlock *block) {
    memory_free(block->sketches);
}

void vector_widen(const VectorFormat *format, const void *vector, float *values) {
    if (format->dtype == DTYPE_FP32) {
        memcpy(values, vector, vector_bytes(format));
        return;
    }
    for (size_t i = 0; i < format->width; i++)
        values[i] = widen_half(((const uint16_t *)vector)[i]);
}

double vector_nearness(const VectorFormat *format, const float *query, const void *vector) {
    return nearness(format, query, vector);
}

// FLT_MIN makes up for whatever underflows.
static float above(double value) {
    return (float)(value + fabs(value) * SLACK + FLT_MIN);
}

static float below(double value) {
    return -above(-value);
}

typedef struct {
    float scale;
    double inverse;
    double square, kept_square, lost_square; // of the values, their codes' values, and the rest
} Coder;

static Coder coder_begin(const float *values, size_t width, int max_code) {
    float largest = 0;
    for (size_t i = 0; i < width; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    float scale = above((double)largest / max_code);
    return (Coder){.scale = scale, .inverse = 1.0 / scale};
}

static int coder_take(Coder *coder, double value) {
    int code = (int)(value * coder->inverse + (MAX_QUERY_CODE + 1.5)) - (MAX_QUERY_CODE + 1);
    double kept = (double)coder->scale * code;
    coder->square += value * value;
    coder->kept_square += kept * kept;
    coder->lost_square += (value - kept) * (value - kept);
    return code;
}

// A search may be reading this sketch's earlier rows. It loads this row's bytes with theirs, and
// ignores what they give.
void block_write(VectorBlock *block, const VectorFormat *format, size_t row, const RowKey *key,
                 const void *vector, float *scratch) {
    void *stored = block->values + row * vector_bytes(format);
    memcpy(stored, vector, vector_bytes(format));
    block->keys[row] = *key;
    vector_widen(format, stored, scratch);
    Sketch *sketch = (Sketch *)(block->sketches + row / SKETCH_ROWS * sketch_bytes(format));
    size_t lane = row % SKETCH_ROWS, width = format->width;
    Coder coder = coder_begin(scratch, width, MAX_ROW_CODE);
    for (size_t i = 0; i < width; i++)
        sketch->lines[i / SKETCH_DEPTH][lane][i % SKETCH_DEPTH] =
            (uint8_t)(coder_take(&coder, scratch[i]) + SKETCH_ZERO);
    sketch->scale[lane] = coder.scale;
    sketch->error[lane] = above(sqrt(coder.lost_square));
    sketch->length[lane] = above(sqrt(coder.kept_square));
    sketch->handicap[lane] = format->metric == METRIC_EUCLID ? below(coder.square / 2) : 0;
}

void query_sketch(QuerySketch *sketch, const VectorFormat *format, const float *query) {
    Coder coder = coder_begin(query, format->width, MAX_QUERY_CODE);
    sketch->bias = 0;
    for (size_t i = 0; i < format->width; i++) {
        sketch->codes[i] = (int8_t)coder_take(&coder, query[i]);
        sketch->bias += sketch->codes[i] * SKETCH_ZERO;
    }
    sketch->scale = coder.scale;
    sketch->square = coder.square;
    sketch->length = above(sqrt(coder.square));
    sketch->error = above(sqrt(coder.lost_square) + SLACK * sqrt(coder.kept_square));
}

// |q - x| <= d exactly if q.x - |x|^2 / 2 >= (|q|^2 - d^2) / 2.
float query_bar(const QuerySketch *sketch, const VectorFormat *format, float score) {
    if (format->metric != METRIC_EUCLID)
        return below(score);
    return below((sketch->square * (1 - SLACK) - (double)score * score * (1 + SLACK)) / 2);
}

float least_nearness(const VectorFormat *format, float score) {
    return below(format->metric == METRIC_EUCLID ? -(double)score * score : score);
}
