// The definition of a row's nearness to a query. Each instruction set compiles it for itself.
//
// It is summed in fp64, in eight lanes and a fixed order, so every CPU gets the same bits.
#pragma once

#include <string.h>

#include "compute/search/vectors.h"

// Of a finite fp16. In an fp32's place, its bits stand for 2^-112 times its value.
static inline float widen_half(uint16_t half) {
    uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7FFF) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value * 0x1p112F;
}

static inline __attribute__((always_inline)) double
nearness_term(const float *query, const void *vector, size_t i, bool is_half, bool is_distance) {
    double value = is_half ? widen_half(((const uint16_t *)vector)[i]) : ((const float *)vector)[i];
    return is_distance ? (query[i] - value) * (value - query[i]) : query[i] * value;
}

static inline __attribute__((always_inline)) double
nearness_sum(const float *query, const void *vector, size_t width, bool is_half, bool is_distance) {
    enum { SUMS = 8 };
    double sums[SUMS] = {0}, total = 0;
    size_t i = 0;
    for (; i + SUMS <= width; i += SUMS)
        for (size_t lane = 0; lane < SUMS; lane++)
            sums[lane] += nearness_term(query, vector, i + lane, is_half, is_distance);
    for (; i < width; i++)
        total += nearness_term(query, vector, i, is_half, is_distance);
    for (size_t lane = 0; lane < SUMS; lane++)
        total += sums[lane];
    return total;
}

static inline double nearness(const VectorFormat *format, const float *query, const void *vector) {
    size_t width = format->width;
    if (format->metric == METRIC_EUCLID)
        return format->dtype == DTYPE_FP16 ? nearness_sum(query, vector, width, true, true)
                                           : nearness_sum(query, vector, width, false, true);
    return format->dtype == DTYPE_FP16 ? nearness_sum(query, vector, width, true, false)
                                       : nearness_sum(query, vector, width, false, false);
}
