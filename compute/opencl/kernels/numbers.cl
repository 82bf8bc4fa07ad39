// Single values, with the results that compute/tensor/number.h defines. They are converted by
// integer arithmetic, which every device has.

// A value's stored bits.
typedef ulong Code;

typedef struct {
    int bits, fraction_bits;
    FloatStyle style;
} Layout;

INLINE bool is_float(DType dtype) {
    return dtype < DTYPE_INT64;
}

INLINE bool is_signed(DType dtype) {
    return dtype >= DTYPE_INT64 && dtype <= DTYPE_INT2;
}

#define LAYOUT_CASE(NAME, name, fraction_bits, style, bits, numpy, safetensors)                    \
    case DTYPE_##NAME: return (Layout){bits, fraction_bits, style};

static Layout layout_of(DType dtype) {
    switch (dtype) {
        SMALL_FLOATS(LAYOUT_CASE)
    case DTYPE_FP64: return (Layout){64, 52, FLOAT_IEEE};
    case DTYPE_FP32: return (Layout){32, 23, FLOAT_IEEE};
    case DTYPE_FP16: return (Layout){16, 10, FLOAT_IEEE};
    case DTYPE_BF16: return (Layout){16, 7, FLOAT_IEEE};
    case DTYPE_BOOL: return (Layout){8};
    default: return (Layout){64 >> (dtype - (is_signed(dtype) ? DTYPE_INT64 : DTYPE_UINT64))};
    }
}

INLINE Code low_bits(int count) {
    return ULONG_MAX >> (64 - count);
}

static Code load(DType dtype, const global void *data, size_t index) {
    int bits = layout_of(dtype).bits;
    switch (bits) {
    case 64: return ((const global ulong *)data)[index];
    case 32: return ((const global uint *)data)[index];
    case 16: return ((const global ushort *)data)[index];
    default:
        return ((const global uchar *)data)[index * bits / 8] >> index * bits % 8 & low_bits(bits);
    }
}

static void store(DType dtype, global void *data, size_t index, Code code) {
    int bits = layout_of(dtype).bits;
    switch (bits) {
    case 64: ((global ulong *)data)[index] = code; break;
    case 32: ((global uint *)data)[index] = code; break;
    case 16: ((global ushort *)data)[index] = code; break;
    case 8: ((global uchar *)data)[index] = code; break;
    default: atomic_or((global uint *)data + index * bits / 32, (uint)code << index * bits % 32);
    }
}

static long to_integer(DType dtype, Code code) {
    int spare = is_signed(dtype) ? 64 - layout_of(dtype).bits : 0;
    return dtype == DTYPE_BOOL ? code != 0 : (long)(code << spare) >> spare;
}

// Any value of any dtype. A finite one is digits * 2^exponent.
typedef struct {
    ulong digits;
    int exponent;
    enum { FINITE, INFINITE, NO_NUMBER } kind;
    bool is_negative;
} Exact;

enum { POWERS_BIAS = 127 };

INLINE Code sign_bit(Layout layout) {
    return (Code)1 << (layout.bits - 1);
}

// The least magnitude that is no finite number.
INLINE Code beyond(Layout layout) {
    return sign_bit(layout) - (layout.style == FLOAT_IEEE ? (Code)1 << layout.fraction_bits
                                                          : layout.style == FLOAT_FINITE);
}

INLINE int lowest_exponent(Layout layout) {
    return 2 - (1 << (layout.bits - layout.fraction_bits - 2)) - (layout.style == FLOAT_FNUZ);
}

static Exact decode(DType dtype, Code code) {
    if (!is_float(dtype)) {
        long integer = to_integer(dtype, code);
        bool is_negative = is_signed(dtype) && integer < 0;
        return (Exact){is_negative ? -(ulong)integer : integer, 0, FINITE, is_negative};
    }
    Layout layout = layout_of(dtype);
    if (layout.style == FLOAT_POWERS)
        return (Exact){1, (int)code - POWERS_BIAS, code == UCHAR_MAX ? NO_NUMBER : FINITE, false};
    Code fields = code & (sign_bit(layout) - 1), one = (Code)1 << layout.fraction_bits;
    int binade = fields >> layout.fraction_bits;
    Exact value = {(fields & (one - 1)) | (binade ? one : 0),
                   lowest_exponent(layout) + max(binade, 1) - 1 - layout.fraction_bits, FINITE,
                   fields != code};
    if (fields >= beyond(layout))
        value.kind = layout.style == FLOAT_IEEE && fields == beyond(layout) ? INFINITE : NO_NUMBER;
    if (layout.style == FLOAT_FNUZ && code == sign_bit(layout))
        value = (Exact){0, 0, NO_NUMBER, false};
    return value;
}

// The exponent of its highest digit.
INLINE int top_of(Exact value) {
    return value.exponent + 63 - (int)clz(value.digits);
}

// To nearest, with ties to even.
static ulong shift_rounding(ulong digits, int shift) {
    if (shift <= 0 || shift > 64)
        return shift > 64 ? 0 : digits << -shift;
    ulong kept = digits >> (shift - 1) >> 1, lost = digits << (64 - shift);
    return kept + ((lost | (kept & 1)) > (ulong)1 << 63);
}

static Code encode_power(Exact value) {
    if (value.kind != FINITE || (value.is_negative && value.digits))
        return UCHAR_MAX;
    int exponent = top_of(value) + (popcount(value.digits) > 1);
    return value.digits ? clamp(exponent + POWERS_BIAS, 0, UCHAR_MAX) : 0;
}

static Code encode_float(Layout layout, Exact value) {
    Code sign = value.is_negative ? sign_bit(layout) : 0;
    Code magnitude = value.kind == FINITE && value.digits == 0 ? 0 : beyond(layout);
    if (value.kind == FINITE && value.digits) {
        int exponent = max(top_of(value), lowest_exponent(layout));
        Code kept = shift_rounding(value.digits, exponent - layout.fraction_bits - value.exponent);
        magnitude =
            min(((Code)(exponent - lowest_exponent(layout)) << layout.fraction_bits) + kept,
                magnitude);
    }
    if (layout.style == FLOAT_FNUZ)
        return magnitude ? sign | magnitude : 0;
    if (layout.style == FLOAT_NUMBERS)
        return value.kind == NO_NUMBER ? sign_bit(layout)
                                       : sign | (magnitude - (magnitude == beyond(layout)));
    return sign | magnitude | (Code)(value.kind == NO_NUMBER) << (layout.fraction_bits - 1);
}

static Code clamp_to_integer(DType dtype, Exact value) {
    Code all = low_bits(layout_of(dtype).bits);
    ulong whole = value.kind == INFINITE || top_of(value) >= 64 ? ULONG_MAX
                  : value.exponent >= 0                         ? value.digits << value.exponent
                  : value.exponent > -64                        ? value.digits >> -value.exponent
                                                                : 0;
    if (value.kind == NO_NUMBER || (value.is_negative && !is_signed(dtype)))
        return 0;
    if (!is_signed(dtype))
        return min(whole, all);
    return value.is_negative ? -min(whole, all / 2 + 1) & all : min(whole, all / 2);
}

static Code encode(DType dtype, Exact value) {
    Layout layout = layout_of(dtype);
    if (is_float(dtype))
        return layout.style == FLOAT_POWERS ? encode_power(value) : encode_float(layout, value);
    return dtype == DTYPE_BOOL ? value.kind != FINITE || value.digits
                               : clamp_to_integer(dtype, value);
}

APART Code convert_apart(DType to, DType from, Code code) {
    if (!is_float(from) && !is_float(to) && to != DTYPE_BOOL)
        return to_integer(from, code) & low_bits(layout_of(to).bits);
    return encode(to, decode(from, code));
}

INLINE Code convert(DType to, DType from, Code code) {
    return to == from && to != DTYPE_BOOL ? code : convert_apart(to, from, code);
}

INLINE double to_real(DType dtype, Code code) {
    return dtype == DTYPE_FP32 ? as_float((uint)code) : as_real(convert(DTYPE_REAL, dtype, code));
}

INLINE Code from_real(DType dtype, double value) {
    return dtype == DTYPE_FP32 ? as_uint((float)value)
                               : convert(dtype, DTYPE_REAL, real_bits(value));
}

// Of two integers, whose difference may need a 65th bit. Its lowest then only decides a tie.
static Exact subtract_integers(Exact a, Exact b) {
    ulong sum = a.digits + b.digits;
    if (a.is_negative == b.is_negative)
        return (Exact){abs_diff(a.digits, b.digits), 0, FINITE,
                       a.digits != b.digits && (a.digits < b.digits) != a.is_negative};
    return sum >= a.digits
               ? (Exact){sum, 0, FINITE, a.is_negative}
               : (Exact){(ulong)1 << 63 | sum >> 1 | (sum & 1), 1, FINITE, a.is_negative};
}
