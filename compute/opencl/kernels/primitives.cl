// The kernels of compute/gpu/primitives.h that this device has, attention aside.
APART void put(Memory memory, GpuArray out, size_t index, DType dtype, Code value) {
    store(out.dtype, reach(memory, out.data), index, convert(out.dtype, dtype, value));
}

static void copy_entry(Memory memory, GpuArray out, size_t index, const global GpuView *view,
                       size_t entry) {
    put(memory, out, index, view->dtype, load(view->dtype, reach(memory, view->data), entry));
}

KERNEL(select, GpuSelection)
    FOR_EACH(i, all->out.count) {
        const global GpuView *chosen =
            view_at(memory, &all->condition, i, DTYPE_BOOL) ? &all->if_true : &all->if_false;
        copy_entry(memory, all->out, i, chosen, locate(chosen, i));
    }
END_KERNEL

KERNEL(count, GpuArray)
    FOR_EACH(i, all->count)
        put(memory, *all, i, DTYPE_INT64, i);
END_KERNEL

KERNEL(write_numbers, GpuNumbers)
    FOR_EACH(i, min(all->out.count - all->first, (size_t)MAX_GPU_NUMBERS))
        put(memory, all->out, all->first + i, DTYPE_INT64, all->at[i]);
END_KERNEL

KERNEL(place, GpuPlacing)
    FOR_EACH(i, all->count)
        copy_entry(memory, all->out, locate(&all->places, i), &all->values,
                   locate(&all->values, i));
END_KERNEL

KERNEL(gather, GpuGather)
    const global GpuIndices *indices = &all->indices;
    END_IF_ALL_WAS_WELL(indices->check)
    FOR_EACH(i, all->out.count) {
        size_t place;
        if (resolve_index(memory, view_at(memory, &indices->view, i, DTYPE_INT64),
                          is_signed(indices->view.dtype), i, indices->limit, indices->check, extra,
                          &place))
            copy_entry(memory, all->out, i, &all->data,
                       locate(&all->data, i) + place * all->stride);
    }
END_KERNEL

// One work item makes each total. `extra` says whether it is a scan.
KERNEL(reduce, GpuReduction)
    const bool finds_place = all->op == OP_ARG_MIN || all->op == OP_ARG_MAX;
    const DType lane = all->lane;
    FOR_EACH(cell, all->outer * all->inner) {
        size_t outer = cell / all->inner, start = outer * all->length, length = all->length;
        if (all->offsets) {
            const global long *offsets = reach(memory, all->offsets);
            start = offsets[outer];
            length = offsets[outer + 1] - start;
        }
        Code total = all->identity, place = 0;
        for (size_t i = 0; i < length; i++) {
            size_t position = (start + i) * all->inner + cell % all->inner;
            Code value = view_at(memory, &all->source, position, lane);
            if (!finds_place) {
                total = binary(all->op == OP_MEAN ? OP_ADD : all->op, lane, total, value);
            } else if (binary(OP_EQ, lane, total, total) && // the first NaN wins, as in numpy
                       !binary(all->op == OP_ARG_MIN ? OP_GE : OP_LE, lane, value, total)) {
                total = value;
                place = i;
            }
            if (extra)
                put(memory, all->out, position, lane, total);
        }
        if (all->op == OP_MEAN)
            total = binary(OP_DIV, lane, total, convert(lane, DTYPE_UINT64, length));
        if (!extra)
            put(memory, all->out, cell, finds_place ? DTYPE_INT64 : lane,
                finds_place ? place : total);
    }
END_KERNEL

KERNEL(sum_rows, GpuRowSums)
    const GpuRows rows = all->rows;
    FOR_EACH(row, all->count) {
        const global uchar *bytes = reach(memory, rows.data + row * rows.stride);
        long sum = 0;
        for (size_t k = 0; k < rows.columns; k++)
            sum += is_signed(rows.dtype) ? (char)bytes[k] : bytes[k];
        store(DTYPE_INT64, reach(memory, all->sums), row, sum);
    }
END_KERNEL
