// Monotonic time in nanoseconds.
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define NEVER UINT64_MAX

static inline uint64_t clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline double as_microseconds(uint64_t nanoseconds) {
    return (double)nanoseconds / NS_PER_US;
}

static inline double as_seconds(uint64_t nanoseconds) {
    return (double)nanoseconds / NS_PER_S;
}
