// What happens to tensors on their way into the store, and the engine jobs that do it.
#pragma once

#include "compute/run/engine.h"

typedef struct {
    bool normalize, quantize;
    DType dtype; // DTYPE_NONE: as it comes
    Shape block; // of the last axes; rank 0 is one scale for each row
} Conversion;

// The settings as text, as in a query or a file's metadata. Empty where absent.
enum { SETTING_TO, SETTING_QUANTIZE, SETTING_BLOCK, SETTING_NORMALIZE, CONVERSION_SETTING_COUNT };
extern const char *const CONVERSION_SETTINGS[CONVERSION_SETTING_COUNT + 1]; // ends with NULL
typedef struct {
    ShapeText values[CONVERSION_SETTING_COUNT];
} ConversionText;

// An absent value is NULL.
bool conversion_read(const char *const values[CONVERSION_SETTING_COUNT], Conversion *conversion,
                     Error *error);
ConversionText conversion_text(const Conversion *conversion);

bool conversion_equal(const Conversion *a, const Conversion *b);

static inline bool conversion_is_none(const Conversion *conversion) {
    return !conversion->normalize && !conversion->dtype;
}

// Whether the tensor with that key, one of `count` in its file, is converted. A lone one has no
// key.
bool conversion_suits(const Conversion *conversion, const char *key, const Tensor *tensor,
                      size_t count);

// Whether the tensor has the type that the conversion gives.
bool conversion_could_give(const Conversion *conversion, const Tensor *tensor);

// Converts a tensor some rows at a time, so that the engine's intermediates stay small.
// Start with the first two members set and the rest zeroed.
typedef struct {
    Conversion conversion;
    Tensor *source; // borrowed
    Tensor *result; // the caller's to release; whole once `done`
    size_t rows;    // converted so far
    bool done;
} Converter;

// Fills a zeroed job for the next rows. It still has to pass engine_admit.
bool converter_prepare(const Converter *converter, Job *job, Error *error);

// Takes in the result of that job.
bool converter_collect(Converter *converter, const Job *job, Error *error);
