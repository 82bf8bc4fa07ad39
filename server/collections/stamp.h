// A stamp is a random number that names one state of a collection. Two databases that have parted
// ways may count their operations alike, but never stamp them alike.
#pragma once

#include <stdint.h>
#include <stdlib.h>

static inline uint64_t stamp_draw(void) {
    uint64_t stamp;
    arc4random_buf(&stamp, sizeof stamp);
    return stamp;
}
