// Puts weights and rows into the forms of compute/opencl/operands.h, and weights back out of them.
INLINE size_t strided_index(GpuStrided array, size_t column, size_t k) {
    return column * array.strides[0] + k * array.strides[1];
}

INLINE float parameter_at(Memory memory, GpuStrided array, size_t column, size_t block,
                          float absent) {
    return array.data ? load_float(DTYPE_FP32, reach(memory, array.data),
                                   strided_index(array, column, block))
                      : absent;
}

// Flipping the top bit of a signed code adds half the range, which makes it unsigned.
KERNEL(shuffle_codes, CodesWork)
    const CodesLayout layout = all->layout;
    const uint offset = is_signed(all->dtype) << (layout.bits - 1), each = 32 / layout.bits;
    global uint *words = reach(memory, all->shuffled);
    FOR_EACH(i, layout.columns * layout.column_words) {
        size_t column = i / layout.column_words, first = i % layout.column_words * each;
        uint word = 0;
        for (uint k = 0; k < each && first + k < layout.depth; k++)
            word |= ((uint)load(all->dtype, reach(memory, all->values.data),
                                strided_index(all->values, column, first + k)) ^
                     offset)
                    << k * layout.bits;
        words[i] = word;
    }
    global float2 *parameters = (global float2 *)(words + layout.columns * layout.column_words);
    FOR_EACH(i, layout.columns * layout.blocks) {
        size_t column = i / layout.blocks, block = i % layout.blocks;
        parameters[i] = (float2)(parameter_at(memory, all->scales, column, block, 1),
                                 parameter_at(memory, all->zero_points, column, block, 0) + offset);
    }
END_KERNEL

KERNEL(expand_codes, CodesWork)
    const CodesLayout layout = all->layout;
    const global uint *words = reach(memory, all->shuffled);
    const global float2 *parameters =
        (const global float2 *)(words + layout.columns * layout.column_words);
    FOR_EACH(i, layout.columns * layout.depth) {
        size_t column = i / layout.depth, k = i % layout.depth, bit = k * layout.bits;
        uint code = words[column * layout.column_words + bit / 32] >> bit % 32;
        float2 own = parameters[column * layout.blocks + k / layout.block];
        store_float(all->out.dtype, reach(memory, all->out.data), column * all->out.stride + k,
                    ((code & (uint)low_bits(layout.bits)) - own.y) * own.x);
    }
END_KERNEL

// As the CPU rounds rows under "precision": "int8". NaN or infinity makes a row's scale NaN.
KERNEL(quantise_rows, RowsWork)
    local float parts[GROUP_SIZE];
    const GpuRows rows = all->rows;
    const size_t chunks = all->layout.chunks;
    FOR_EACH_GROUP(row, all->count) {
        const global void *values = reach(memory, rows.data);
        global char *codes = reach(memory, all->quantised + row * all->layout.row_bytes);
        global float *sums = (global float *)(codes + chunks * CHUNK);
        float largest = 0;
        FOR_EACH_IN_GROUP(k, rows.columns) {
            float value = load_float(rows.dtype, values, row * rows.stride + k);
            largest = fmax(largest, isnan(value) ? INFINITY : fabs(value));
        }
        largest = over_group(parts, largest, false);
        float scale = isinf(largest) ? NAN : fmax(largest / CHAR_MAX, FLT_MIN);
        FOR_EACH_IN_GROUP(chunk, chunks) {
            float sum = 0;
            for (size_t k = chunk * CHUNK; k < (chunk + 1) * CHUNK; k++) {
                float value =
                    k < rows.columns ? load_float(rows.dtype, values, row * rows.stride + k) : 0;
                sum += codes[k] = convert_char_sat_rte(value / scale);
            }
            sums[chunk] = sum;
        }
        if (get_local_id(0) == 0)
            sums[chunks] = scale;
    }
END_KERNEL
