// Makes the device pass for another. The linker puts this in the place of driver_open.
//
//   TEST_WITHOUT_FP64   if set, it has no doubles, like an Arc card
//   TEST_MATRIX_LANES   8 or 16: it has Intel's matrix instructions, by matrix.cl
//   TEST_PRELUDE        source to go before that
#include <stdio.h>
#include <stdlib.h>

#include "compute/base/embed.h"
#include "compute/opencl/variants.h"

EMBED(EMULATION, "tests/opencl/matrix.cl");

bool real_driver_open(const char *wanted, Error *error) __asm__("__real_driver_open");
bool disguised_driver_open(const char *wanted, Error *error) __asm__("__wrap_driver_open");

bool disguised_driver_open(const char *wanted, Error *error) {
    static char prelude[DEFINITIONS_SIZE];
    const char *lanes = getenv("TEST_MATRIX_LANES"), *first = getenv("TEST_PRELUDE");
    if (!real_driver_open(wanted, error))
        return false;
    cl.traits.has_fp64 &= !getenv("TEST_WITHOUT_FP64");
    if (lanes) {
        snprintf(prelude, sizeof prelude, "%s\n%s", first ? first : "", EMULATION);
        cl.traits.matrix_lanes = (unsigned)strtoul(lanes, NULL, 10);
        cl.traits.prelude = prelude;
    }
    return true;
}
