// Buffers that touch an inaccessible page, so that one byte read or written too far is a crash.
#pragma once

#include <stddef.h>

// The end of the buffer that touches the page. A test that cares about both runs twice.
typedef enum { GUARD_START, GUARD_END, GUARD_SIDE_COUNT } GuardSide;

// Zeroed, and aligned to every power of two (up to a page) that divides `bytes`. Fails the test
// when memory is short.
void *guard_alloc(size_t bytes, GuardSide side);

void guard_free(void *buffer);
