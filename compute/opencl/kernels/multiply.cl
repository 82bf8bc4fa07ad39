// Products. This is built once for each variant, which compute/opencl/variants.c describes by:
//   FAMILY     how it sums
//   ROW_DTYPE  of a, and of b unless that is codes; or DTYPE_NONE if only the launch knows
//   BITS       of b's codes, or 0
//   BLOCK      the depth that shares a scale, or 0 if only the launch knows
//   TILE       the side of a group's square of sums
//   BODY       whose instructions multiply; for Intel's, with SUB_GROUP lanes
#if FAMILY == FAMILY_FLOATS
typedef float Sum;
#define MULTIPLY_ADD fma
#elif FAMILY == FAMILY_DOUBLES
typedef double Sum;
#define MULTIPLY_ADD fma
#else
#if FAMILY == FAMILY_BYTES
typedef int Sum;
#else
typedef ulong Sum;
#endif
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

#define PARAMETERS                                                                                 \
    const global uchar *a, const global uchar *b, global uchar *out, const global uchar *bias,     \
        const global uchar *other, const ProductLaunch all

#define A_DTYPE (ROW_DTYPE ? ROW_DTYPE : all.a_dtype)
#define B_DTYPE (ROW_DTYPE ? ROW_DTYPE : all.b_dtype)
#define EACH(index, count) UNROLLED for (int index = 0; index < (count); index++)

// Each pointer is a whole heap at first.
#define FIND_MATRICES                                                                              \
    a += all.a_offset + get_group_id(2) * all.rows * all.a_stride;                                 \
    b += all.b_offset + get_group_id(2) * all.b_step;

#define STORE(row, column, sum) store_sum(out, bias, other, &all, row, column, sum)

INLINE void store_sum(global uchar *out, const global uchar *bias, const global uchar *other,
                      const ProductLaunch *all, size_t row, size_t column, Sum sum) {
    if (row >= all->rows || column >= all->columns)
        return;
    size_t index = (get_group_id(2) * all->rows + row) * all->columns + column;
#if FAMILY == FAMILY_FLOATS
    if (all->bias_dtype)
        sum += load_float(all->bias_dtype, bias + all->bias_offset, column);
    if (all->activation)
        sum = all->activation == OP_RELU ? (sum < 0 ? 0 : sum) : activate(all->activation, sum);
    if (all->other_op) {
        float value =
            load_float(all->out_dtype, other + all->other_offset, row * all->other_stride + column);
        sum = all->other_op == OP_MUL ? sum * value : sum + value;
    }
    store_float(all->out_dtype, out + all->out_offset, index, sum);
#else
    ((global Sum *)(out + all->out_offset))[index] = sum;
#endif
}

#if BITS
// The scale and the zero point that a column has at depth k.
INLINE float2 parameters_at(const global uchar *b, const ProductLaunch *all, size_t column,
                            size_t k) {
    const global float2 *first = (const global float2 *)(b + all->columns * all->b_stride);
    return first[column * all->blocks + (uint)k / (BLOCK ? BLOCK : all->block)];
}
#endif

#if BODY == BODY_PORTABLE

// Values are read eight at a time. What lies past the end of K reads as 0.
enum { RUN = 8 };

typedef struct {
    Sum at[RUN];
} Run;

INLINE Run load_run(DType dtype, const global uchar *row, size_t k, size_t depth) {
    Run run;
#if FAMILY == FAMILY_FLOATS
    // Rows are padded to 16 bytes, and that much can always be read.
    float8 values = 0;
    if (dtype == DTYPE_FP32) {
        if (k < depth)
            values.lo = *(const global float4 *)(row + 4 * k);
        if (k + 4 < depth)
            values.hi = *(const global float4 *)(row + 4 * k + 16);
    } else if (k < depth) {
        uint4 pairs = *(const global uint4 *)(row + 2 * k);
        if (dtype == DTYPE_FP16) {
            values = vload_half8(0, (const half *)&pairs);
        } else {
            values.even = as_float4(pairs << 16);
            values.odd = as_float4(pairs & 0xFFFF0000);
        }
    }
    run = (Run){
        {values.s0, values.s1, values.s2, values.s3, values.s4, values.s5, values.s6, values.s7}};
    if (k + RUN > depth)
        EACH(i, RUN) run.at[i] = k + i < depth ? run.at[i] : 0;
#elif FAMILY == FAMILY_BYTES
    ulong bytes = k < depth ? *(const global ulong *)(row + k) : 0;
    int sign = dtype == DTYPE_INT8 ? 0x80 : 0;
    EACH(i, RUN) run.at[i] = k + i < depth ? ((uchar)(bytes >> 8 * i) ^ sign) - sign : 0;
#else
    EACH(i, RUN) run.at[i] = k + i < depth ? ((const global Sum *)row)[k + i] : 0;
#endif
    return run;
}

#if BITS
// One of a word's codes, less the zero point. The code is set into the fraction of a power of 2 at
// which its lowest bit is worth 1. That spares a conversion, which is slow on most GPUs.
INLINE float code_at(uint word, int index, float zero_point) {
    int shift = index * BITS % 16;
    uint half_word = index * BITS >= 16 ? word >> 16 : word, power = (127 + 23 - shift) << 23;
    return as_float((half_word & ((1U << BITS) - 1) << shift) | power) -
           (as_float(power) + zero_point);
}

#define CODES_IN_WORD (32 / BITS)
#define STEP CHUNK
#else
#define STEP RUN
#endif

// A team takes a few columns, and its members take turns along K. So b is read once, in order.
INLINE void sum_in_team(Sum sums[FEW_ROWS][TEAM_COLUMNS], const global uchar *a,
                        const global uchar *b, const ProductLaunch all, int rows, size_t first_row,
                        size_t first_column) {
    for (size_t k = get_local_id(0) % all.team * STEP; k < all.depth; k += all.team * STEP) {
#if BITS
        uint words[TEAM_COLUMNS][BITS];
        float2 parameters[TEAM_COLUMNS];
        float unscaled[FEW_ROWS][TEAM_COLUMNS] = {0};
        EACH(c, TEAM_COLUMNS) {
            size_t column = min(first_column + c, (size_t)all.columns - 1);
            const global uint2 *pairs =
                (const global uint2 *)(b + column * all.b_stride + k * BITS / 8);
            EACH(i, BITS / 2) {
                uint2 pair = pairs[i];
                words[c][2 * i] = pair.x;
                words[c][2 * i + 1] = pair.y;
            }
            parameters[c] = parameters_at(b, &all, column, k);
        }
#else
        Run weights[TEAM_COLUMNS];
        EACH(c, TEAM_COLUMNS)
        weights[c] = load_run(
            B_DTYPE, b + min(first_column + c, (size_t)all.columns - 1) * all.b_stride, k, all.depth);
#endif
        EACH(part, STEP / RUN) EACH(r, rows) {
            Run values =
                load_run(A_DTYPE, a + min(first_row + r, (size_t)all.rows - 1) * all.a_stride,
                         k + part * RUN, all.depth);
            EACH(c, TEAM_COLUMNS) EACH(i, RUN) {
#if BITS
                int at = part * RUN + i;
                float code =
                    code_at(words[c][at / CODES_IN_WORD], at % CODES_IN_WORD, parameters[c].y);
                unscaled[r][c] = fma(values.at[i], code, unscaled[r][c]);
#else
                sums[r][c] = MULTIPLY_ADD(values.at[i], weights[c].at[i], sums[r][c]);
#endif
            }
        }
#if BITS
        EACH(r, rows) EACH(c, TEAM_COLUMNS)
        sums[r][c] = fma(unscaled[r][c], parameters[c].x, sums[r][c]);
#endif
    }
}

#define DEFINE_FEW_ROWS(name, ROWS)                                                                \
    __attribute__((reqd_work_group_size(TEAMS_SIZE, 1, 1))) kernel void name(PARAMETERS) {         \
        local Sum parts[ROWS * TEAM_COLUMNS][TEAMS_SIZE + 1];                                      \
        FIND_MATRICES                                                                              \
        const uint own = get_local_id(0), member = own % all.team;                                 \
        const size_t first_row = get_group_id(1) * ROWS;                                           \
        const size_t first_column = get_global_id(0) / all.team * TEAM_COLUMNS;                    \
        Sum sums[FEW_ROWS][TEAM_COLUMNS] = {0};                                                    \
        sum_in_team(sums, a, b, all, ROWS, first_row, first_column);                               \
        EACH(r, ROWS) EACH(c, TEAM_COLUMNS) parts[r * TEAM_COLUMNS + c][own] = sums[r][c];         \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
        for (uint cell = member; cell < ROWS * TEAM_COLUMNS; cell += all.team) {                   \
            Sum total = 0;                                                                         \
            for (uint i = 0; i < all.team; i++)                                                    \
                total += parts[cell][own - member + i];                                            \
            STORE(first_row + cell / TEAM_COLUMNS, first_column + cell % TEAM_COLUMNS, total);     \
        }                                                                                          \
    }

DEFINE_FEW_ROWS(one_row, 1)
DEFINE_FEW_ROWS(few_rows, FEW_ROWS)

INLINE Run load_weights(const global uchar *b, const ProductLaunch all, size_t column, size_t k) {
#if BITS
    Run run = {0};
    if (k < all.depth) {
        const global uint *words = (const global uint *)(b + column * all.b_stride) + k * BITS / 32;
        float2 own = parameters_at(b, &all, column, k);
        uint pair[] = {words[0] >> k * BITS % 32, BITS == 8 ? words[1] : 0};
        EACH(i, RUN) run.at[i] = code_at(pair[i / CODES_IN_WORD], i % CODES_IN_WORD, own.y) * own.x;
    }
    return run;
#else
    return load_run(B_DTYPE, b + column * all.b_stride, k, all.depth);
#endif
}

// The group's members stand in a square, and each has SHARE x SHARE sums. Those lie in runs of
// four, so that neighbours read neighbouring vectors of local memory.
#define SHARE (TILE / TILE_SIDE)
#define PLACE(member, index) ((index) / 4 * 4 * TILE_SIDE + (member)*4 + (index) % 4)
#define TILE_DEPTH (2 * RUN)

__attribute__((reqd_work_group_size(TILE_SIDE *TILE_SIDE, 1, 1))) kernel void tiled(PARAMETERS) {
    local Sum a_tile[TILE_DEPTH][TILE] __attribute__((aligned(16)));
    local Sum b_tile[TILE_DEPTH][TILE] __attribute__((aligned(16)));
    FIND_MATRICES
    const uint own = get_local_id(0), across = own % TILE_SIDE, down = own / TILE_SIDE;
    const size_t first_row = get_group_id(1) * TILE, first_column = get_group_id(0) * TILE;
    // Each member fetches one run of a and one of b, a step before they are needed.
    const uint line = own % TILE, ahead = own / TILE % 2 * RUN;
    const size_t column = min(first_column + line, (size_t)all.columns - 1);
    a += min(first_row + line, (size_t)all.rows - 1) * all.a_stride;
    Run next_a = load_run(A_DTYPE, a, ahead, all.depth), next_b = load_weights(b, all, column, ahead);
    Sum sums[SHARE][SHARE] = {0};
    for (size_t k = 0; k < all.depth; k += TILE_DEPTH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < 2 * TILE)
            EACH(i, RUN) {
                a_tile[ahead + i][line] = next_a.at[i];
                b_tile[ahead + i][line] = next_b.at[i];
            }
        barrier(CLK_LOCAL_MEM_FENCE);
        next_a = load_run(A_DTYPE, a, k + TILE_DEPTH + ahead, all.depth);
        next_b = load_weights(b, all, column, k + TILE_DEPTH + ahead);
        EACH(i, TILE_DEPTH) {
            Sum values[SHARE], weights[SHARE];
            EACH(j, SHARE) {
                values[j] = a_tile[i][PLACE(down, j)];
                weights[j] = b_tile[i][PLACE(across, j)];
            }
            EACH(r, SHARE) EACH(c, SHARE)
            sums[r][c] = MULTIPLY_ADD(values[r], weights[c], sums[r][c]);
        }
    }
    // A copy goes through a loop, so that the code of the finish is there only once for each row.
    EACH(r, SHARE) {
        Sum row[SHARE];
        EACH(c, SHARE) row[c] = sums[r][c];
        _Pragma("unroll 1") for (int c = 0; c < SHARE; c++)
            STORE(first_row + PLACE(down, r), first_column + PLACE(across, c), row[c]);
    }
}

#else

// Intel's matrix instructions multiply 8 rows of 32 bytes by a column in each lane. A lane holds a
// slice of each row, and the whole depth of its own column.
#if SUB_GROUP == 8
typedef int Slice;
typedef int8 Slices;
typedef uint8 UnsignedSlices;
#define as_unsigned_slices as_uint8
#else
typedef short Slice;
typedef short8 Slices;
typedef ushort8 UnsignedSlices;
#define as_unsigned_slices as_ushort8
#endif

#ifndef BUILT_IN
#define BUILT_IN(Sums, name, Rows, Column)                                                         \
    Sums __attribute__((overloadable)) intel_sub_group_##name(Rows a, Column b, Sums sums);
#endif

BUILT_IN(int8, i8_i8_matrix_mad_k32, Slices, int8)
BUILT_IN(int8, i8_u8_matrix_mad_k32, Slices, uint8)
BUILT_IN(int8, u8_i8_matrix_mad_k32, UnsignedSlices, int8)
BUILT_IN(int8, u8_u8_matrix_mad_k32, UnsignedSlices, uint8)
BUILT_IN(float8, f16_f16_matrix_mad_k16, Slices, int8)
BUILT_IN(float8, bf16_bf16_matrix_mad_k16, Slices, int8)
#if BODY == BODY_INTEL_NARROW
// The extension does not specify these two. Their order of bits is what the self-test confirms.
BUILT_IN(int8, i8_u4_matrix_mad_k32, Slices, uint4)
BUILT_IN(int8, i8_u2_matrix_mad_k32, Slices, uint2)
#endif

#if FAMILY == FAMILY_FLOATS
typedef float8 Sums;
#else
typedef int8 Sums;
#endif

#define STEP_BYTES 32
#define VALUE_BYTES (FAMILY == FAMILY_FLOATS && !BITS ? 2 : 1)
#define EIGHT(value)                                                                               \
    (value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7))

// Keeps the bytes of a word that come before the end of the row.
INLINE uint before_end(uint word, size_t at, size_t end) {
    return at + 4 <= end ? word : word & ((1U << 8 * (uint)(end - at)) - 1);
}

INLINE Slice slice_at(const global uchar *row, size_t at, size_t end) {
    at += get_sub_group_local_id() * sizeof(Slice);
    return at < end ? before_end(*(const global Slice *)(row + at), at, end) : 0;
}

INLINE uint8 column_at(const global uchar *column, size_t at, size_t end) {
    if (at + STEP_BYTES <= end)
        return vload8(0, (const global uint *)(column + at));
#define WORD(i)                                                                                    \
    (at + 4 * i < end ? before_end(((const global uint *)(column + at))[i], at + 4 * i, end) : 0)
    return (uint8)EIGHT(WORD);
}

#if BITS == 4 && BODY == BODY_INTEL_NARROW
#define MULTIPLY_CODES(slices, codes)                                                              \
    intel_sub_group_i8_u4_matrix_mad_k32(slices, vload4(0, codes), (int8)0)
#elif BITS == 2 && BODY == BODY_INTEL_NARROW
#define MULTIPLY_CODES(slices, codes)                                                              \
    intel_sub_group_i8_u2_matrix_mad_k32(slices, vload2(0, codes), (int8)0)
#elif BITS
// Four codes, each into a byte of its own.
INLINE uint widen(const global uint *codes, int index) {
    uint four = codes[index * BITS / 8] >> index * 4 * BITS % 32, word = 0;
    EACH(i, 4) word |= (four >> i * BITS & ((1U << BITS) - 1)) << 8 * i;
    return word;
}
#define WIDENED(i) widen(codes, i)
#define MULTIPLY_CODES(slices, codes)                                                              \
    intel_sub_group_i8_u8_matrix_mad_k32(slices, (uint8)EIGHT(WIDENED), (int8)0)
#endif

#if !BITS
INLINE Sums multiply_step(const ProductLaunch all, Slices a, uint8 b, Sums sums) {
#if FAMILY == FAMILY_FLOATS
    return A_DTYPE == DTYPE_FP16 ? intel_sub_group_f16_f16_matrix_mad_k16(a, as_int8(b), sums)
                                 : intel_sub_group_bf16_bf16_matrix_mad_k16(a, as_int8(b), sums);
#else
    if (all.a_dtype == DTYPE_INT8)
        return all.b_dtype == DTYPE_INT8 ? intel_sub_group_i8_i8_matrix_mad_k32(a, as_int8(b), sums)
                                         : intel_sub_group_i8_u8_matrix_mad_k32(a, b, sums);
    return all.b_dtype == DTYPE_INT8
               ? intel_sub_group_u8_i8_matrix_mad_k32(as_unsigned_slices(a), as_int8(b), sums)
               : intel_sub_group_u8_u8_matrix_mad_k32(as_unsigned_slices(a), b, sums);
#endif
}
#endif

// A sub-group has `bands` times 8 rows, by a column for each lane. Beside codes, the rows are those
// of a QuantisedLayout.
INLINE void multiply_bands(PARAMETERS, int bands) {
    FIND_MATRICES
    const size_t first_row = get_group_id(1) * bands * BAND_ROWS;
    const size_t column = min(get_global_id(0), (size_t)all.columns - 1);
    const size_t end = BITS ? (all.depth + CHUNK - 1) / CHUNK * CHUNK : all.depth * VALUE_BYTES;
    const global uchar *weights = b + column * all.b_stride;
    const uint last = min(all.rows - 1 - first_row, (size_t)TILED_BANDS * BAND_ROWS);
    a += first_row * all.a_stride;
#define ROW(i) (a + min((uint)(band * BAND_ROWS + i), last) * all.a_stride)
#define SLICE(i) slice_at(ROW(i), at, end)
#define AFTER_CODES(i) ((const global float *)(ROW(i) + end))[at / CHUNK]
    Sums sums[TILED_BANDS] = {0};
    size_t at = 0;
    for (; at < end; at += STEP_BYTES) {
#if BITS
        const global uint *codes = (const global uint *)(weights + at * BITS / 8);
        float2 own = parameters_at(b, &all, column, at);
        EACH(band, bands) {
            float8 dots = convert_float8(MULTIPLY_CODES((Slices)EIGHT(SLICE), codes));
            sums[band] = fma(fma(-own.y, (float8)EIGHT(AFTER_CODES), dots), own.x, sums[band]);
        }
#else
        uint8 words = column_at(weights, at, end);
        EACH(band, bands) sums[band] = multiply_step(all, (Slices)EIGHT(SLICE), words, sums[band]);
#endif
    }
    EACH(band, bands) {
#if BITS
        sums[band] *= (float8)EIGHT(AFTER_CODES);
#endif
        Sums own = sums[band];
        _Pragma("unroll 1") for (int i = 0; i < BAND_ROWS; i++, own = own.s12345670)
            STORE(first_row + band * BAND_ROWS + i, get_global_id(0), own.s0);
    }
}

#define ON_SUB_GROUPS                                                                              \
    __attribute__((intel_reqd_sub_group_size(SUB_GROUP)))                                          \
    __attribute__((reqd_work_group_size(SUB_GROUP, 1, 1))) kernel void

ON_SUB_GROUPS few_rows(PARAMETERS) {
    multiply_bands(a, b, out, bias, other, all, 1);
}

ON_SUB_GROUPS tiled(PARAMETERS) {
    multiply_bands(a, b, out, bias, other, all, TILED_BANDS);
}

#endif
