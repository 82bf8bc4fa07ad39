// The inner loops of packing, for weights and for rows.
#include <math.h>

#include "compute/cpu/kernels/dot.h"

enum { PANEL_VECTORS = PANEL / LANES };

// Zipping the two halves log2(LANES) times transposes the square.
INLINE void transpose_square(Words square[LANES]) {
    UNROLLED
    for (int round = 0; 1 << round < LANES; round++) {
        Words zipped[LANES];
        UNROLLED
        for (size_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = __builtin_shufflevector(square[i], square[i + LANES / 2], ZIP_LOW);
            zipped[2 * i + 1] = __builtin_shufflevector(square[i], square[i + LANES / 2], ZIP_HIGH);
        }
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            square[i] = zipped[i];
    }
}

static void transpose(void *lines, const void *runs, size_t stride, size_t count) {
    for (size_t first = 0; first < count; first += LANES) {
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            Words square[LANES];
            const uint8_t *corner = (const uint8_t *)runs + v * LANES * stride + first * 4;
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                square[i] = *(const Words *)(corner + i * stride);
            transpose_square(square);
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                if (first + i < count)
                    ((Words *)lines)[(first + i) * PANEL_VECTORS + v] = square[i];
        }
    }
}

// One vector of a line, from the rows that start at `row`.
INLINE Words gather_words(PanelFormat format, DType dtype, const uint8_t *row, size_t stride) {
    if (format == FORMAT_FP32 && dtype == DTYPE_FP16)
        return (Words)load_halves((const uint16_t *)row);
    if (format == FORMAT_FP32)
        return load_shorts((const uint16_t *)row) << 16;
    unsigned bits = FORMATS[format].bits;
    Words words = {0};
    UNROLLED
    for (unsigned k = 0; k < 32 / bits; k++) {
        const uint8_t *at = row + k * stride;
        Words codes = bits == 16 ? load_shorts((const uint16_t *)at) : load_bytes(at);
        words |= (bits < 8 ? word_field(codes, bits, 0) : codes) << bits * k;
    }
    return words;
}

INLINE void deal_line(PanelFormat format, DType dtype, uint8_t *line, const uint8_t *row,
                      const WeightRows *rows) {
    if (FORMATS[format].line_depth == 1 && dtype == FORMATS[format].dtype) {
        memcpy(line, row, line_bytes(format));
        return;
    }
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++)
        ((Words *)line)[v] =
            gather_words(format, dtype, row + v * LANES * (FORMATS[format].coded ? 1 : 2),
                         rows->stride) ^
            (FORMATS[format].coded ? rows->flip * 0x01010101U : 0);
}

// A few rows at a time: each is a stream to the prefetcher, and each panel gets a run of lines.
INLINE void deal_rows(PanelFormat format, DType dtype, WeightRows rows, Panels panels) {
    enum { ROWS_AT_ONCE = 8 };
    size_t line_depth = FORMATS[format].line_depth, group = ceil_div(ROWS_AT_ONCE, line_depth);
    size_t panel_bytes = FORMATS[format].coded ? PANEL
                                               : PANEL * (dtype == DTYPE_FP32   ? 4
                                                          : dtype == DTYPE_FP64 ? 8
                                                                                : 2);
    for (size_t first = 0; first < panels.line_count; first += group) {
        size_t end = size_min(panels.line_count, first + group);
        for (size_t panel = 0; panel < panels.count; panel++) {
            uint8_t *lines = (uint8_t *)panels.lines + panel * panels.stride;
            for (size_t line = first; line < end; line++)
                deal_line(format, dtype, lines + line * line_bytes(format),
                          rows.values + line * line_depth * rows.stride + panel * panel_bytes,
                          &rows);
        }
    }
}

static void deal(PanelFormat format, const WeightRows *rows, const Panels *panels) {
    if (format == FORMAT_FP32 && rows->dtype == DTYPE_FP16)
        deal_rows(FORMAT_FP32, DTYPE_FP16, *rows, *panels);
    else if (format == FORMAT_FP32 && rows->dtype == DTYPE_BF16)
        deal_rows(FORMAT_FP32, DTYPE_BF16, *rows, *panels);
    else
        switch (format) {
        case FORMAT_FP32: deal_rows(FORMAT_FP32, DTYPE_FP32, *rows, *panels); break;
        case FORMAT_BF16: deal_rows(FORMAT_BF16, DTYPE_BF16, *rows, *panels); break;
        case FORMAT_Q8: deal_rows(FORMAT_Q8, DTYPE_UINT8, *rows, *panels); break;
        case FORMAT_F4:
        case FORMAT_Q4: deal_rows(FORMAT_Q4, DTYPE_UINT8, *rows, *panels); break;
        case FORMAT_Q2: deal_rows(FORMAT_Q2, DTYPE_UINT8, *rows, *panels); break;
        case FORMAT_FP64:
        case FORMAT_INT64: deal_rows(FORMAT_FP64, DTYPE_FP64, *rows, *panels); break;
        default: deal_rows(FORMAT_FP16, DTYPE_FP16, *rows, *panels); break;
        }
}

INLINE void expand_codes(unsigned bits, uint8_t *out, size_t stride, Panels panels) {
    for (size_t panel = 0; panel < panels.count; panel++) {
        const Words *line = (const Words *)(panels.lines + panel * panels.stride);
        Words *wide = (Words *)(out + panel * stride);
        for (size_t i = 0; i < panels.line_count; i++, line += PANEL_VECTORS) {
            UNROLLED
            for (unsigned v = 0; v < 8 / bits * PANEL_VECTORS; v++)
                *wide++ = byte_field(line[v % PANEL_VECTORS], bits, v / PANEL_VECTORS);
        }
    }
}

void ISA_NAME(expand_to_q8)(PanelFormat format, uint8_t *out, size_t stride, const Panels *panels) {
    if (format == FORMAT_Q4)
        expand_codes(4, out, stride, *panels);
    else
        expand_codes(2, out, stride, *panels);
}

static void flip_bytes(void *out, const void *bytes, size_t count, uint8_t flip) {
    EACH(((uint8_t *)out)[i] = ((const uint8_t *)bytes)[i] ^ flip);
}

INLINE void sum_codes(PanelFormat format, Panels panels, uint8_t *sums, bool starts) {
    unsigned bits = FORMATS[format].bits;
    for (size_t v = 0; v < panels.count * PANEL_VECTORS; v++) {
        size_t offset = v / PANEL_VECTORS * panels.stride + v % PANEL_VECTORS * VECTOR_BYTES;
        Words total = starts ? (Words){0} : *(Words *)(sums + offset);
        for (size_t line = 0; line < panels.line_count; line++) {
            Words words = *(const Words *)(panels.lines + offset + line * CACHE_LINE), fields = {0};
            UNROLLED
            for (unsigned index = 0; index < 8 / bits; index++)
                fields += byte_field(words, bits, index);
            total += dot_bytes(BROADCAST(Words, 4U * CODE_BIAS(format)),
                               biased(fields, CODE_BIAS(format)), BROADCAST(Words, 0x01010101U));
        }
        *(Words *)(sums + offset) = total;
    }
}

static void sum_columns(PanelFormat format, const Panels *panels, uint8_t *sums, bool starts) {
    switch (format) {
    case FORMAT_Q8: sum_codes(FORMAT_Q8, *panels, sums, starts); break;
    case FORMAT_Q4: sum_codes(FORMAT_Q4, *panels, sums, starts); break;
    default: sum_codes(FORMAT_Q2, *panels, sums, starts); break;
    }
}

// Magnitudes are ordered as their bits are, and NaN comes after them all.
static float find_reach(const float *values, size_t count) {
    uint32_t highest = 0;
#pragma omp simd reduction(max : highest)
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = float_bits(values[i]) & INT32_MAX;
        highest = bits > highest ? bits : highest;
    }
    return bits_float(highest);
}

INLINE int8_t quantise_value(float value, float scale) {
    float code = rintf(value / scale);
    return (int8_t)(int32_t)(fabsf(code) <= INT8_MAX ? code : 0);
}

static void quantise(int8_t *out, const float *values, size_t count, float scale) {
    EACH(out[i] = quantise_value(values[i], scale));
}

INLINE int32_t sum_lanes(Words words) {
    typedef uint32_t Four __attribute__((vector_size(16), aligned(1), may_alias));
    Four sums = {0};
    UNROLLED
    for (size_t i = 0; i < LANES / 4; i++)
        sums += ((const Four *)&words)[i];
    sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1);
    return (int32_t)(sums + __builtin_shufflevector(sums, sums, 1, 0, 3, 2))[0];
}

// A step of a microkernel takes one field of every byte of codes, so a is dealt out to match.
INLINE void store_arranged(PanelFormat format, uint8_t *out, Words words) {
    typedef int8_t Group __attribute__((vector_size(16), aligned(1), may_alias));
    typedef int16_t Widened __attribute__((vector_size(32), aligned(1), may_alias));
    if (FORMATS[format].bits == 8 && ROW_VALUE_BYTES(format) == 1) {
        *(Words *)out = words;
        return;
    }
    UNROLLED
    for (size_t i = 0; i < VECTOR_BYTES / sizeof(Group); i++) {
        Group group = ((const Group *)&words)[i];
        if (format == FORMAT_Q8)
            ((Widened *)out)[i] = __builtin_convertvector(group, Widened);
        else if (format == FORMAT_Q4)
            ((Group *)out)[i] = __builtin_shufflevector(group, group, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10,
                                                        12, 14, 9, 11, 13, 15);
        else
            ((Group *)out)[i] = __builtin_shufflevector(group, group, 0, 4, 8, 12, 1, 5, 9, 13, 2,
                                                        6, 10, 14, 3, 7, 11, 15);
    }
}

INLINE void store_segment_sums(float *out, const int32_t *quad_sums, size_t quads, size_t segment) {
    for (size_t first = 0; first < quads; first += segment / 4) {
        int32_t sum = 0;
        for (size_t i = first; i < size_min(quads, first + segment / 4); i++)
            sum += quad_sums[i];
        *out++ = (float)sum;
    }
}

// Returns the sum of each four values.
INLINE Words arrange_vector(PanelFormat format, uint8_t *out, size_t at, Words words) {
    store_arranged(format, out + at * ROW_VALUE_BYTES(format), words);
    return dot_bytes((Words){0}, BROADCAST(Words, 0x01010101U), words);
}

INLINE void arrange(PanelFormat format, ByteRows rows, uint8_t *out, RowCorrection *corrections) {
    Words flip = BROADCAST(Words, rows.flip * 0x01010101U);
    size_t whole = round_down(rows.count, VECTOR_BYTES);
    for (size_t row = 0; row < rows.rows; row++, rows.values += rows.stride, out += ROW_STRIDE) {
        Words quad_sums[ROW_BYTES / VECTOR_BYTES], total = {0};
        for (size_t at = 0; at < whole; at += VECTOR_BYTES)
            total += quad_sums[at / VECTOR_BYTES] =
                arrange_vector(format, out, at, *(const Words *)(rows.values + at) ^ flip);
        if (__builtin_expect(whole < rows.count, false)) {
            Words padded = flip;
            memcpy(&padded, rows.values + whole, rows.count - whole);
            total += quad_sums[whole / VECTOR_BYTES] =
                arrange_vector(format, out, whole, padded ^ flip);
        }
        corrections[row].term += sum_lanes(total);
        if (rows.segment)
            store_segment_sums((float *)(out + ROW_BYTES), (const int32_t *)quad_sums,
                               ceil_div(rows.count, 4), rows.segment);
    }
}

static void arrange_rows(const ByteRows *rows, uint8_t *out, RowCorrection *corrections) {
    switch (rows->format) {
    case FORMAT_Q8: arrange(FORMAT_Q8, *rows, out, corrections); break;
    case FORMAT_Q7: arrange(FORMAT_Q7, *rows, out, corrections); break;
    case FORMAT_F4:
    case FORMAT_Q4: arrange(FORMAT_Q4, *rows, out, corrections); break;
    default: arrange(FORMAT_Q2, *rows, out, corrections); break;
    }
}

static void correct(const Strip *given, const RowCorrection *rows, ColumnCorrections columns) {
    uint8_t *first = given->sums;
    size_t stride = given->sums_stride, panels = given->weights.count, row_count = given->row_count;
    bool continues = given->start;
    for (size_t row = 0; row < row_count; row++, first += stride) {
        uint32_t zero = (uint32_t)rows[row].zero, term = -(uint32_t)rows[row].term;
        Words *sums = (Words *)first;
        for (size_t v = 0; v < panels * PANEL_VECTORS; v++) {
            Words value = ((const Words *)columns.zeros)[v] * term;
            if (zero)
                value -= ((const Words *)columns.sums)[v] * zero;
            if (continues)
                value += sums[v];
            sums[v] = value;
        }
    }
}

const PackKernels ISA_NAME(pack) = {
    .transpose = transpose,
    .deal = deal,
    .flip = flip_bytes,
    .sum_columns = sum_columns,
    .find_reach = find_reach,
    .quantise = quantise,
    .arrange_rows = arrange_rows,
    .correct = correct,
};
