// Size arithmetic that cannot wrap.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// These stick at SIZE_MAX, which no limit admits and no allocation satisfies.
static inline size_t size_add(size_t a, size_t b) {
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t size_mul(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t size_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t size_clamp(size_t value, size_t low, size_t high) {
    return size_max(low, size_min(value, high));
}

// Small jobs mostly have less than a unit, and older cores take 40 to 90 cycles to divide. The
// static analyser would take that test as a sign that either number may be 0.
static inline size_t ceil_div(size_t value, size_t unit) {
#ifndef __clang_analyzer__
    if (!__builtin_constant_p(unit) && (value <= unit || unit == 1))
        return unit == 1 ? value : value != 0;
#endif
    return value / unit + (value % unit != 0);
}

static inline size_t round_up(size_t value, size_t unit) {
    return size_mul(ceil_div(value, unit), unit);
}

static inline size_t round_down(size_t value, size_t unit) {
    return unit ? value - value % unit : 0;
}
