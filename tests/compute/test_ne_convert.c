// The AVX-NE-CONVERT kernels: on the hardware where there is any, and else under emulation.
#include "tests/compute/tensors.h"

#ifdef __x86_64__
#include <stdio.h>
#include <string.h>

#include "compute/cpu/convert.h"
#include "compute/cpu/isas.h"
#include "tests/compute/emulator.h"
#include "tests/compute/reference.h"

static const DType HALVES[] = {DTYPE_FP16, DTYPE_BF16};

static const Isa *find_isa(const char *name) {
    const Isa *isa = isa_table();
    while (strcmp(isa->name, name) != 0)
        isa++;
    return isa;
}

static void check_widening(DType dtype, size_t count, uint16_t first, GuardSide side) {
    uint16_t *values = guard_alloc(count * sizeof *values, side);
    float *out = guard_alloc(count * sizeof *out, side);
    for (size_t i = 0; i < count; i++)
        values[i] = (uint16_t)(first + i);
    size_t before = emulator_count();
    convert(isa_kernels(find_isa("avx2_ne")), DTYPE_FP32, out, dtype, values, 0, count);
    if (!find_isa("avx2_ne")->is_supported())
        ck_assert_uint_eq(emulator_count() - before, 2 * ceil_div(count, 16));
    for (size_t i = 0; i < count; i++)
        if (!same_value(out[i], reference_decode(dtype, values[i])))
            ck_abort_msg("%s %#x at %zu of %zu gives %a", dtype_name(dtype), values[i], i, count,
                         out[i]);
    guard_free(values);
    guard_free(out);
}

START_TEST(widens_every_value) {
    check_widening(HALVES[_i], 1 << 16, 0, GUARD_END);
}
END_TEST

START_TEST(stays_inside_its_buffers_at_every_tail) {
    for (size_t count = 0; count <= 65; count++)
        for (GuardSide side = 0; side < GUARD_SIDE_COUNT; side++)
            check_widening(HALVES[_i], count, 0x3C00, side);
}
END_TEST

SUITE(ne_convert) {
    __builtin_cpu_init();
    if (!find_isa("avx2")->is_supported()) {
        fputs("SKIPPED: the AVX-NE-CONVERT kernels, whose emulation needs AVX2\n", stderr);
        return;
    }
    tcase_add_checked_fixture(tests, emulator_install, NULL);
    tcase_add_loop_test(tests, widens_every_value, 0, COUNT_OF(HALVES));
    tcase_add_loop_test(tests, stays_inside_its_buffers_at_every_tail, 0, COUNT_OF(HALVES));
}
#endif
