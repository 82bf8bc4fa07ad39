// Finds the scales and zero points of "scale": "auto", in two works: measure, then derive.
#pragma once

#include "compute/cpu/map.h"

typedef struct {
    Tensor *target; // borrowed
    Epilogue measurer;
    Map map;
    View entries;
    // For each entry, how far its values reach below and above 0: the bits of two floats.
    atomic_uint (*reach)[2];
    atomic_bool saw_non_finite;
} AutoScale;

// Gives `target`, the result of the cast `step`, scales that are still to be filled.
// Start from a zeroed AutoScale.
bool auto_scale_measure(AutoScale *scaler, const Kernels *kernels, const Tensor *source,
                        const Step *step, Tensor *target, Work *work, Error *error);
Work auto_scale_derive(AutoScale *scaler);

void auto_scale_clear(AutoScale *scaler);
