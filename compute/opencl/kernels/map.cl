// Element-wise steps, the steps along a row, and automatic scales. One kernel interprets any chain
// of links over any dtypes.

// The index of the stored entry that a position sees.
static size_t locate(const global GpuView *view, size_t position) {
    size_t entry = view->first;
    for (int i = 0; i < view->axis_count; i++) {
        size_t index = position;
        if (i + 1 < view->axis_count) {
            position /= view->axes[i].extent;
            index -= position * view->axes[i].extent;
        }
        if (view->axes[i].block > 1)
            index /= view->axes[i].block;
        entry += index * view->axes[i].stride;
    }
    return entry;
}

APART Code view_at(Memory memory, const global GpuView *view, size_t position, DType dtype) {
    return convert(dtype, view->dtype,
                   load(view->dtype, reach(memory, view->data), locate(view, position)));
}

static Exact view_exactly(Memory memory, const global GpuView *view, size_t position) {
    return decode(view->dtype, view_at(memory, view, position, view->dtype));
}

APART Code reader_at(Memory memory, const global GpuReader *reader, size_t position) {
    const global GpuView *data = &reader->data, *zero = &reader->zero_point;
    DType exact = reader->difference, lane = reader->lane;
    Code value;
    if (!zero->dtype)
        value = view_at(memory, data, position, lane);
    else if (exact == DTYPE_INT64 && is_float(lane))
        value = encode(lane, subtract_integers(view_exactly(memory, data, position),
                                               view_exactly(memory, zero, position)));
    else
        value = convert(lane, exact,
                        binary(OP_SUB, exact, view_at(memory, data, position, exact),
                               view_at(memory, zero, position, exact)));
    return reader->scale.dtype
               ? binary(OP_MUL, lane, value, view_at(memory, &reader->scale, position, lane))
               : value;
}

static Code other_at(Memory memory, const global GpuLink *link, size_t position) {
    const Code one = 0x3FF0000000000000;
    DType lane = link->other.lane;
    if (!link->other.data.dtype)
        return convert(lane, DTYPE_FP64, link->factor);
    Code other = reader_at(memory, &link->other, position);
    return link->factor == one
               ? other
               : binary(OP_MUL, lane, other, convert(lane, DTYPE_FP64, link->factor));
}

// Takes a value of the source through the links, and stores it.
APART void finish(Memory memory, const global GpuMap *map, size_t position, Code value) {
    DType dtype = map->source.lane;
    for (const global GpuLink *link = map->links; link < map->links + map->link_count; link++) {
        DType lane = link->other.lane;
        value = convert(lane, dtype, value);
        if (link->binary) {
            Code other = other_at(memory, link, position);
            value = binary(link->op, lane, link->swap ? other : value, link->swap ? value : other);
        } else if (link->op != OP_CAST) {
            value = from_real(lane, unary(link->op, to_real(lane, value)));
        }
        dtype = is_comparison(link->op) ? DTYPE_BOOL : link->result;
        if (!is_comparison(link->op))
            value = convert(dtype, lane, value);
    }
    GpuRows out = map->out;
    size_t index = position - map->out_origin;
    if (out.stride != out.columns)
        index += index / out.columns * (out.stride - out.columns);
    store(out.dtype, reach(memory, out.data), index, convert(out.dtype, dtype, value));
}

KERNEL(map, GpuMap)
    FOR_EACH(i, all->count) {
        size_t position = all->first + i;
        finish(memory, all, position,
               reader_at(memory, &all->source, position - all->source_origin));
    }
END_KERNEL

// A row's values are seen as (x * prescale - center - offset) * factor, or as
// e^(x - center) * factor.
typedef struct {
    size_t first;
    bool exponential;
    double prescale, center, offset, factor;
} Row;

APART double row_at(Memory memory, const global GpuMap *map, const Row *row, size_t column) {
    double x = to_real(map->source.lane, reader_at(memory, &map->source, row->first + column));
    return (row->exponential ? exp(x - row->center)
                             : x * row->prescale - row->center - row->offset) *
           row->factor;
}

// What keeps the squares of such values within range.
static double prescale_for(double largest) {
    const int limit = HAS_FP64 ? 400 : 40;
    int exponent = largest > 0 && isfinite(largest) ? ilogb(largest) : 0;
    return abs(exponent) < limit ? 1 : ldexp((double)1, (exponent < 0 ? 3 : -3) * limit / 2);
}

// Every op takes the same three passes, so that no barrier is inside a branch.
KERNEL(map_rows, GpuMap)
    local double parts[GROUP_SIZE];
    const size_t columns = all->out.columns;
    const int op = all->op;
    const bool is_softmax = op == OP_SOFTMAX || op == OP_LOG_SOFTMAX;
    FOR_EACH_GROUP(number, all->count / columns) {
        Row row = {all->first + number * columns, false, 1, 0, 0, 1};
        double largest = -INFINITY, sum = 0, squares = 0;
        FOR_EACH_IN_GROUP(column, columns) {
            double x = row_at(memory, all, &row, column);
            largest = fmax(largest, is_softmax ? x : fabs(x));
        }
        largest = over_group(parts, largest, false);
        row.exponential = is_softmax;
        row.center = is_softmax ? largest : 0;
        row.prescale = is_softmax ? 1 : prescale_for(largest);

        FOR_EACH_IN_GROUP(column, is_softmax || op == OP_LAYER_NORM ? columns : 0)
            sum += row_at(memory, all, &row, column);
        sum = over_group(parts, sum, true);
        row.center = is_softmax ? largest : sum / columns;

        FOR_EACH_IN_GROUP(column, is_softmax ? 0 : columns) {
            double x = row_at(memory, all, &row, column);
            squares += x * x;
        }
        squares = over_group(parts, squares, true);
        double epsilon = sqrt(to_real(DTYPE_FP64, all->epsilon)) * row.prescale;
        row.exponential = op == OP_SOFTMAX;
        row.offset = op == OP_LOG_SOFTMAX ? log(sum) : 0;
        row.factor = is_softmax              ? (op == OP_SOFTMAX ? 1 / sum : 1)
                     : op != OP_L2_NORMALIZE ? 1 / hypot(sqrt(squares / columns), epsilon)
                     : squares == 0          ? 1
                                             : 1 / sqrt(squares);
        FOR_EACH_IN_GROUP(column, columns)
            finish(memory, all, row.first + column,
                   from_real(all->source.lane, row_at(memory, all, &row, column)));
    }
END_KERNEL

// `extra` has how far each entry's values reach below and above 0. Such floats are ordered as their
// bits are, with NaN after them all.
KERNEL(measure_reach, GpuScaling)
    global uint *sides = reach(memory, extra);
    FOR_EACH(i, all->count) {
        uint bits = convert(DTYPE_FP32, all->source.lane, reader_at(memory, &all->source, i));
        global uint *side = sides + 2 * locate(&all->scales, i) + !(bits >> 31);
        if (*side < (bits & INT_MAX))
            atomic_max(side, bits & INT_MAX);
    }
END_KERNEL

static float largest_of(DType dtype) {
    Layout layout = layout_of(dtype);
    Code code = is_float(dtype) ? beyond(layout) - 1 : low_bits(layout.bits - is_signed(dtype));
    return as_float((uint)convert(DTYPE_FP32, dtype, code));
}

KERNEL(derive_scales, GpuScaling)
    const global float *sides = reach(memory, extra);
    FOR_EACH(i, all->entries) {
        float below = sides[2 * i], above = sides[2 * i + 1], largest = largest_of(all->target);
        if (!isfinite(below) || !isfinite(above))
            fail_check(memory, all->check);
        float span = all->zero_points ? below + above : fmax(below, above);
        float scale = isinf(span) ? ((double)below / 2 + above / 2) / largest * 2 : span / largest;
        scale = scale >= FLT_MIN && scale <= FLT_MAX ? scale : 1;
        store(DTYPE_FP32, reach(memory, all->scales.data), i, as_uint(scale));
        if (all->zero_points)
            store(all->target, reach(memory, all->zero_points), i,
                  convert(all->target, DTYPE_FP32, as_uint(rint(below / scale))));
    }
END_KERNEL
