// Sketches rows and queries. Whatever enters a bound is rounded to its safe side.
#include "compute/search/vectors.h"

#include <float.h>
#include <math.h>

#include "compute/base/memory.h"
#include "compute/search/nearness.h"
#include "compute/search/runs.h"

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
    // Runs of a fixed length are what the compiler turns into vector code.
    enum { RUN = 8 };
    const uint16_t *halves = vector;
    size_t i = 0;
    for (; i + RUN <= format->width; i += RUN)
        for (size_t lane = 0; lane < RUN; lane++)
            values[i + lane] = widen_half(halves[i + lane]);
    for (; i < format->width; i++)
        values[i] = widen_half(halves[i]);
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

// The values of one line, which are coded together.
typedef float LineFloats __attribute__((vector_size(SKETCH_DEPTH * sizeof(float))));
typedef double LineDoubles __attribute__((vector_size(SKETCH_DEPTH * sizeof(double))));
typedef int32_t LineInts __attribute__((vector_size(SKETCH_DEPTH * sizeof(int32_t))));

typedef struct {
    float scale;
    double square, kept_square, lost_square; // of the values, their codes' values, and the rest
} Coding;

// Without their signs, finite floats are ordered as their bits are.
static float largest_magnitude(const float *values, size_t width) {
    uint32_t largest = 0, bits;
    for (size_t i = 0; i < width; i++) {
        memcpy(&bits, &values[i], sizeof bits);
        largest = (bits & INT32_MAX) > largest ? bits & INT32_MAX : largest;
    }
    float magnitude;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude;
}

// Writes each code plus `zero`, with `stride` bytes from one line to the next.
static Coding encode(const float *values, size_t width, double step, int zero, uint8_t *codes,
                     size_t stride) {
    Coding coding = {.scale = above(step)};
    const float inverse = 1 / coding.scale;
    LineDoubles square = {0}, kept_square = {0}, lost_square = {0};
    for (size_t at = 0; at < width; at += SKETCH_DEPTH, codes += stride) {
        LineFloats line = {0};
        if (at + SKETCH_DEPTH <= width)
            memcpy(&line, values + at, sizeof line);
        else
            for (size_t i = 0; i < SKETCH_DEPTH; i++)
                line[i] = at + i < width ? values[at + i] : 0;
        LineInts code =
            __builtin_convertvector(line * inverse + (MAX_QUERY_CODE + 1.5F), LineInts) -
            (MAX_QUERY_CODE + 1);
        LineDoubles value = __builtin_convertvector(line, LineDoubles);
        LineDoubles kept = __builtin_convertvector(code, LineDoubles) * (double)coding.scale;
        square += value * value;
        kept_square += kept * kept;
        lost_square += (value - kept) * (value - kept);
        code += zero;
        memcpy(codes, (uint8_t[]){code[0], code[1], code[2], code[3]}, SKETCH_DEPTH);
    }
    coding.square = square[0] + square[1] + square[2] + square[3];
    coding.kept_square = kept_square[0] + kept_square[1] + kept_square[2] + kept_square[3];
    coding.lost_square = lost_square[0] + lost_square[1] + lost_square[2] + lost_square[3];
    return coding;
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
    size_t lane = row % SKETCH_ROWS;
    double step = (double)largest_magnitude(scratch, format->width) / MAX_ROW_CODE;
    Coding coding = encode(scratch, format->width, step, SKETCH_ZERO,
                           (uint8_t *)sketch->lines + lane * SKETCH_DEPTH, sizeof *sketch->lines);
    sketch->scale[lane] = coding.scale;
    sketch->error[lane] = above(sqrt(coding.lost_square));
    sketch->length[lane] = above(sqrt(coding.kept_square));
    sketch->handicap[lane] = format->metric == METRIC_EUCLID ? below(coding.square / 2) : 0;
}

// The least that keeps each code within a byte, and each sum of a run within 16 bits.
static double query_step(const float *query, size_t width) {
    // Rounding adds up to a half to each of a sum's codes.
    static const int MAX_RUN_TOTAL = INT16_MAX / MAX_ROW_CODE - RUN_CODES / 4 - 1;
    double step = (double)largest_magnitude(query, width) / MAX_QUERY_CODE;
    for (size_t first = 0; first < width; first += RUN_CODES) {
        double totals[2] = {0};
        for (size_t i = first; i < size_min(first + RUN_CODES, width); i++)
            totals[i / 2 % 2] += fabsf(query[i]);
        step = fmax(step, fmax(totals[0], totals[1]) / MAX_RUN_TOTAL);
    }
    return step;
}

void query_sketch(QuerySketch *sketch, const VectorFormat *format, const float *query) {
    Coding coding = encode(query, format->width, query_step(query, format->width), 0,
                           (uint8_t *)sketch->codes, SKETCH_DEPTH);
    RunStart *starts = query_run_starts(sketch, sketch_lines(format));
    sketch->bias = 0;
    for (size_t i = 0; i < format->width; i++) {
        sketch->bias += sketch->codes[i] * SKETCH_ZERO;
        starts[i / RUN_CODES].halves[i / 2 % 2] -= (uint16_t)(sketch->codes[i] * SKETCH_ZERO);
    }
    sketch->scale = coding.scale;
    sketch->square = coding.square;
    sketch->length = above(sqrt(coding.square));
    sketch->error = above(sqrt(coding.lost_square) + SLACK * sqrt(coding.kept_square));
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
