// Conversions to and from the three hubs: fp32, fp64 and int64. compute/tensor/number.c defines
// them.
#include <math.h>

#include "compute/cpu/kernels/target.h"

#define CONVERTER(name, To, From, expression)                                                      \
    static void name(void *out, const void *values, size_t count) {                                \
        typedef To Out;                                                                            \
        EACH({                                                                                     \
            From value = ((const From *)values)[i];                                                \
            ((Out *)out)[i] = (Out)(expression);                                                   \
        });                                                                                        \
    }

// The tails go through a padded vector, so that they too use the ISA's own instruction.
static void fp32_from_fp16(void *out, const void *values, size_t count) {
    size_t whole = count / LANES, tail = count % LANES;
    const uint16_t *halves = values;
    for (size_t v = 0; v < whole; v++)
        ((Floats *)out)[v] = load_halves(halves + v * LANES);
    if (tail) {
        uint16_t padded[LANES] = {0};
        memcpy(padded, halves + whole * LANES, tail * sizeof(uint16_t));
        Floats floats = load_halves(padded);
        memcpy((Floats *)out + whole, &floats, tail * sizeof(float));
    }
}

static void fp16_from_fp32(void *out, const void *values, size_t count) {
    size_t whole = count / LANES, tail = count % LANES;
    uint16_t *halves = out;
    for (size_t v = 0; v < whole; v++)
        store_halves(halves + v * LANES, ((const Floats *)values)[v]);
    if (tail) {
        Floats floats = {0};
        uint16_t padded[LANES];
        memcpy(&floats, (const Floats *)values + whole, tail * sizeof(float));
        store_halves(padded, floats);
        memcpy(halves + whole * LANES, padded, tail * sizeof(uint16_t));
    }
}

// In integers, because the CPUs' own bf16 instructions flush subnormals.
INLINE uint32_t round_to_bf16(float value) {
    uint32_t bits = float_bits(value);
    return (isnan(value) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Truncates, and sets the last bit if anything was lost: rounding that again is rounding once.
INLINE uint32_t round_to_odd(double value) {
    float nearest = (float)value;
    return (float_bits(nearest) - (fabs((double)nearest) > fabs(value))) | (nearest != value);
}

CONVERTER(fp32_from_bf16, uint32_t, uint16_t, (uint32_t)value << 16)
CONVERTER(bf16_from_fp32, uint16_t, float, round_to_bf16(value))
CONVERTER(fp32_from_fp64, float, double, value)
CONVERTER(fp64_from_fp32, double, float, value)
CONVERTER(odd_fp32_from_fp64, uint32_t, double, round_to_odd(value))

// Sub-byte values are packed, with zeros after the last.
INLINE void encode_minifloats(Minifloat format, unsigned bits, uint8_t *out, const float *values,
                              size_t total) {
    size_t count = total * bits / 8;
    if (bits == 8) {
        EACH(out[i] = (uint8_t)minifloat_encode(format, values[i]));
        return;
    }
    EACH(out[i] = (uint8_t)(minifloat_encode(format, values[2 * i]) |
                            minifloat_encode(format, values[2 * i + 1]) << 4));
    if (total % 2)
        out[count] = (uint8_t)minifloat_encode(format, values[total - 1]);
}

#define SMALL_FLOAT_CONVERTERS(NAME, name, fraction_bits, style, bits, ...)                        \
    static const Minifloat NAME = {(bits)-1 - (fraction_bits), fraction_bits, style};              \
    CONVERTER(fp32_from_##name, float, uint8_t, minifloat_decode(NAME, value))                     \
    static void name##_from_fp32(void *out, const void *values, size_t count) {                    \
        encode_minifloats(NAME, bits, out, values, count);                                         \
    }
SMALL_FLOATS(SMALL_FLOAT_CONVERTERS)

CONVERTER(fp32_from_bool, float, uint8_t, value != 0)
CONVERTER(int64_from_bool, int64_t, uint8_t, value != 0)
CONVERTER(bool_from_fp32, uint8_t, float, value != 0)
CONVERTER(bool_from_fp64, uint8_t, double, value != 0)
CONVERTER(bool_from_int64, uint8_t, int64_t, value != 0)

// Where the float holds both ends of the range, clamping it first is cheapest.
#define CLAMPED(Type, low, high)                                                                   \
    (sizeof(Type) < sizeof value          ? (Type)(isnan(value)     ? 0                            \
                                                   : value < (low)  ? (low)                        \
                                                   : value > (high) ? (high)                       \
                                                                    : value)                       \
     : value >= (__typeof__(value))(high) ? (Type)(high)                                           \
     : value > (__typeof__(value))(low)   ? (Type)value                                            \
     : isnan(value)                       ? (Type)0                                                \
                                          : (Type)(low))

#define INTEGERS(X)                                                                                \
    X(int8, INT8, INT8_MIN)                                                                        \
    X(int16, INT16, INT16_MIN)                                                                     \
    X(int32, INT32, INT32_MIN)                                                                     \
    X(uint8, UINT8, 0)                                                                             \
    X(uint16, UINT16, 0)                                                                           \
    X(uint32, UINT32, 0)                                                                           \
    X(uint64, UINT64, 0)

#define FLOAT_CONVERTERS(name, NAME, low)                                                          \
    CONVERTER(fp32_from_##name, float, name##_t, value)                                            \
    CONVERTER(fp64_from_##name, double, name##_t, value)                                           \
    CONVERTER(name##_from_fp32, name##_t, float, CLAMPED(name##_t, low, NAME##_MAX))               \
    CONVERTER(name##_from_fp64, name##_t, double, CLAMPED(name##_t, low, NAME##_MAX))

#define INTEGER_CONVERTERS(name, NAME, low)                                                        \
    FLOAT_CONVERTERS(name, NAME, low)                                                              \
    CONVERTER(int64_from_##name, int64_t, name##_t, value)                                         \
    CONVERTER(name##_from_int64, name##_t, int64_t, value)

// NOLINTBEGIN(bugprone-narrowing-conversions,bugprone-signed-char-misuse,cert-str34-c)
INTEGERS(INTEGER_CONVERTERS)
FLOAT_CONVERTERS(int64, INT64, INT64_MIN)
// NOLINTEND(bugprone-narrowing-conversions,bugprone-signed-char-misuse,cert-str34-c)

// (code ^ sign) - sign extends the sign; an unsigned dtype has a `sign` of 0.
INLINE void unpack_bits(unsigned bits, uint8_t sign, uint8_t *out, const uint8_t *packed,
                        size_t count) {
    EACH(UNROLLED for (unsigned field = 0; field < 8 / bits; field++) out[i * (8 / bits) + field] =
             (uint8_t)(((packed[i] >> bits * field & ((1U << bits) - 1)) ^ sign) - sign));
}

// To fp8e4m3, whose fields are wider. Only 0.5 is subnormal in the one and normal in the other.
INLINE uint8_t widen_fp4(uint8_t code) {
    uint8_t magnitude = code & 7;
    return (uint8_t)((code & 8) << 4 |
                     (magnitude < 2 ? magnitude * 0x30 : 0x30 + (magnitude << 2)));
}

static void unpack_fp4(uint8_t *out, const uint8_t *packed, size_t count) {
    EACH({
        out[2 * i] = widen_fp4(packed[i] & 15);
        out[2 * i + 1] = widen_fp4(packed[i] >> 4);
    });
}

static void unpack(DType dtype, void *out, const void *packed, size_t bytes) {
    uint8_t sign = (uint8_t)-dtype_min(dtype);
    if (dtype == DTYPE_FP4E2M1)
        unpack_fp4(out, packed, bytes);
    else if (dtype_bits(dtype) == 4)
        unpack_bits(4, sign, out, packed, bytes);
    else
        unpack_bits(2, sign, out, packed, bytes);
}

INLINE uint8_t pack_byte(unsigned bits, const int8_t *values, int8_t low, int8_t high) {
    uint8_t byte = 0;
    UNROLLED
    for (unsigned field = 0; field < 8 / bits; field++) {
        int8_t value = (int8_t)(values[field] < low ? low : values[field]);
        byte |= (uint8_t)(((value > high ? high : value) & ((1U << bits) - 1)) << bits * field);
    }
    return byte;
}

static void pack(DType dtype, void *packed, const void *values, size_t count, bool clamps) {
    int8_t low = (int8_t)(clamps ? dtype_min(dtype) : INT8_MIN);
    int8_t high = (int8_t)(clamps ? dtype_max(dtype) : INT8_MAX);
    if (dtype_bits(dtype) == 4)
        EACH(((uint8_t *)packed)[i] = pack_byte(4, (const int8_t *)values + 2 * i, low, high));
    else
        EACH(((uint8_t *)packed)[i] = pack_byte(2, (const int8_t *)values + 4 * i, low, high));
}

INLINE void repeat_sized(uint8_t *out, const uint8_t *values, size_t size, size_t count,
                         size_t times) {
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        memcpy(&value, values + i * size, size);
        Longs filled = BROADCAST(Longs, value * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * size))));
        uint8_t *end = out + times * size;
        for (; end - out >= VECTOR_BYTES; out += VECTOR_BYTES)
            *(Longs *)out = filled;
        for (; out < end; out += size)
            memcpy(out, &value, size);
    }
}

static void repeat(void *out, const void *values, size_t size, size_t count, size_t times) {
    switch (size) {
    case 1: repeat_sized(out, values, 1, count, times); break;
    case 2: repeat_sized(out, values, 2, count, times); break;
    case 4: repeat_sized(out, values, 4, count, times); break;
    default: repeat_sized(out, values, 8, count, times); break;
    }
}

static void stream(void *out, const void *bytes, size_t count) {
    size_t whole = count / VECTOR_BYTES;
    for (size_t v = 0; v < whole; v++)
        store_streaming((Words *)out + v, ((const Words *)bytes)[v]);
    memcpy((Words *)out + whole, (const Words *)bytes + whole, count % VECTOR_BYTES);
}

static void settle(void) {
    settle_streaming();
}

#define BOTH_WAYS(hub, HUB, name, NAME)                                                            \
    [DTYPE_##HUB][DTYPE_##NAME] = hub##_from_##name,                                               \
    [DTYPE_##NAME][DTYPE_##HUB] = name##_from_##hub,
// A run of sub-byte values may start within a byte, so those are unpacked first.
#define SMALL_FLOAT_ROWS(NAME, name, fraction_bits, style, bits, ...)                              \
    [DTYPE_FP32][DTYPE_##NAME] = (bits) == 8 ? fp32_from_##name : NULL,                            \
    [DTYPE_##NAME][DTYPE_FP32] = name##_from_fp32,
#define FLOAT_ROWS(name, NAME) BOTH_WAYS(fp32, FP32, name, NAME) BOTH_WAYS(fp64, FP64, name, NAME)
#define INTEGER_ROWS(name, NAME, low) FLOAT_ROWS(name, NAME) BOTH_WAYS(int64, INT64, name, NAME)

const ConvertKernels ISA_NAME(convert) = {
    // clang-format off
    .direct = {
        BOTH_WAYS(fp32, FP32, fp64, FP64)
        BOTH_WAYS(fp32, FP32, fp16, FP16)
        BOTH_WAYS(fp32, FP32, bf16, BF16)
        SMALL_FLOATS(SMALL_FLOAT_ROWS)
        FLOAT_ROWS(int64, INT64)
        INTEGERS(INTEGER_ROWS)
        [DTYPE_FP32][DTYPE_BOOL] = fp32_from_bool,
        [DTYPE_INT64][DTYPE_BOOL] = int64_from_bool,
        [DTYPE_BOOL][DTYPE_FP32] = bool_from_fp32,
        [DTYPE_BOOL][DTYPE_FP64] = bool_from_fp64,
        [DTYPE_BOOL][DTYPE_INT64] = bool_from_int64,
    },
    // clang-format on
    .fp64_to_odd_fp32 = odd_fp32_from_fp64,
    .unpack = unpack,
    .pack = pack,
    .repeat = repeat,
    .stream = stream,
    .settle = settle,
};
