// Every fp32 to fp16 and bf16. In the order of their bits, the inputs that round to one code are a
// run between two midpoints, so the check needs no rounding of its own.
#include "tests/compute/engines.h"

#include <math.h>
#include <string.h>

#include "tests/compute/reference.h"

enum { CHUNK = 1 << 16, FP32_INFINITY = 0x7F800000, SIGN = 0x8000 };

// The bits of the first fp32 that rounds to more than `code`. A tie goes to the even code.
static uint32_t end_of_run(DType to, uint32_t code) {
    double value = reference_decode(to, code), next = reference_decode(to, code + 1);
    if (isinf(value))
        return FP32_INFINITY + 1;
    double gap = isinf(next) ? value - reference_decode(to, code - 1) : next - value;
    float middle = (float)(value + gap / 2);
    uint32_t bits;
    memcpy(&bits, &middle, sizeof bits);
    return bits + (code % 2 == 0);
}

// `code` is what the input before `first` rounded to. Returns that of the chunk's last.
static uint32_t check_chunk(const Tensor *result, uint32_t first, uint32_t code, uint16_t sign) {
    const uint16_t *codes = result->data;
    for (uint32_t i = 0; i < CHUNK;) {
        uint32_t end = end_of_run(result->dtype, code), wrong = 0;
        if (first + i > FP32_INFINITY) {
            wrong = (codes[i++] & ~SIGN) <= code;
        } else if (first + i >= end) {
            code++;
        } else {
            uint32_t stop = (uint32_t)size_min(CHUNK, end - first);
#pragma omp simd reduction(| : wrong)
            for (size_t at = i; at < stop; at++)
                wrong |= codes[at] ^ (code | sign);
            i = stop;
        }
        if (wrong)
            ck_abort_msg("%s is wrong just below %#x", dtype_name(result->dtype), first + i);
    }
    return code;
}

START_TEST(casts_every_fp32) {
    DType to = _i / 2 ? DTYPE_BF16 : DTYPE_FP16;
    uint16_t sign = _i % 2 ? SIGN : 0;
    Tensor *input = tensor_filled(DTYPE_FP32, SHAPE(CHUNK), 0);
    for (uint32_t first = 0, code = 0; first <= INT32_MAX; first += CHUNK) {
#pragma omp simd
        for (uint32_t i = 0; i < CHUNK; i++)
            ((uint32_t *)input->data)[i] = (first + i) | (uint32_t)sign << 16;
        Tensor *checked = job_run(engines[0], cast_job(input, to));
        uint32_t last = check_chunk(checked, first, code, sign);
        for (size_t e = 1; e < engine_count; e++) {
            Tensor *result = job_run(engines[e], cast_job(input, to));
            if (!tensor_identical(result, checked))
                check_chunk(result, first, code, sign);
            tensor_release(result);
        }
        tensor_release(checked);
        code = last;
    }
    tensor_release(input);
}
END_TEST

SUITE(halves) {
    use_engines(tests);
    tcase_add_loop_test(tests, casts_every_fp32, 0, 4);
}
