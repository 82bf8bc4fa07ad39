// Intel's matrix built-ins, made of broadcasts within a sub-group, as their specification has them.
// With SWAPS_FIELDS, the narrow operands have another order, as an unspecified one might.
#define BUILT_IN(Sums, name, Rows, Column)

#if SUB_GROUP == 8
#define ROWS(Sign) Sign##int8
#else
#define ROWS(Sign) Sign##short8
#endif

static int field(uint word, int index, int bits, bool has_sign) {
    uint high = word << (32 - bits - index * bits);
    return has_sign ? (int)high >> (32 - bits) : (int)(high >> (32 - bits));
}

static float to_float(int bits, bool is_fp16) {
    ushort low = bits;
    return is_fp16 ? vload_half(0, (const half *)&low) : as_float(bits << 16);
}

#ifndef SWAPS_FIELDS
#define SWAPS_FIELDS 0
#endif

#define EMULATE(Sums, Sum, name, Rows, Column, a_bits, b_bits, a_sign, b_sign, VALUE)              \
    static __attribute__((noinline)) Sums intel_sub_group_##name(Rows a, Column b, Sums sums) {    \
        const int slice_values = 256 / SUB_GROUP / a_bits, word_values = 32 / b_bits;              \
        const int swap = b_bits < 8 && SWAPS_FIELDS;                                               \
        uint8 slices = convert_uint8(a);                                                           \
        for (int row = 0; row < 8; row++)                                                          \
            for (int lane = 0; lane < SUB_GROUP; lane++) {                                         \
                uint slice = sub_group_broadcast(((uint *)&slices)[row], lane);                    \
                for (int i = 0, k = lane * slice_values; i < slice_values; i++, k++)               \
                    ((Sum *)&sums)[row] += VALUE(field(slice, i, a_bits, a_sign)) *                \
                                           VALUE(field(((uint *)&b)[k / word_values],              \
                                                       k % word_values ^ swap, b_bits, b_sign));   \
            }                                                                                      \
        return sums;                                                                               \
    }

#define FP16(bits) to_float(bits, true)
#define BF16(bits) to_float(bits, false)

EMULATE(int8, int, i8_i8_matrix_mad_k32, ROWS(), int8, 8, 8, true, true, )
EMULATE(int8, int, i8_u8_matrix_mad_k32, ROWS(), uint8, 8, 8, true, false, )
EMULATE(int8, int, u8_i8_matrix_mad_k32, ROWS(u), int8, 8, 8, false, true, )
EMULATE(int8, int, u8_u8_matrix_mad_k32, ROWS(u), uint8, 8, 8, false, false, )
EMULATE(int8, int, i8_u4_matrix_mad_k32, ROWS(), uint4, 8, 4, true, false, )
EMULATE(int8, int, i8_u2_matrix_mad_k32, ROWS(), uint2, 8, 2, true, false, )
EMULATE(float8, float, f16_f16_matrix_mad_k16, ROWS(), int8, 16, 16, false, false, FP16)
EMULATE(float8, float, bf16_bf16_matrix_mad_k16, ROWS(), int8, 16, 16, false, false, BF16)
