// The options of a model from a file, as in "quantize=int8&precision=int8".
#pragma once

#include "compute/graph/build.h"
#include "compute/plan/precision.h"

typedef enum {
    OPTION_TO,
    OPTION_QUANTIZE,
    OPTION_BLOCK,
    OPTION_PRECISION,
    OPTION_POOLING,
    OPTION_MAX_TOKENS,
    OPTION_TOKEN_INPUT,
    OPTION_COUNT,
    FIRST_TEXT_OPTION = OPTION_POOLING // only text models take those from here on
} Option;

extern const char *const OPTION_NAMES[OPTION_COUNT + 1]; // ends with NULL

enum { OPTION_SIZE = 32 };

// Start from a zeroed one.
typedef struct {
    char values[OPTION_COUNT][OPTION_SIZE]; // as given; empty where absent

    // Set by options_check.
    WeightOptions weights;
    Precision precision;
} ModelOptions;

// NULL if it is absent.
static inline const char *option_value(const ModelOptions *options, Option option) {
    return *options->values[option] ? options->values[option] : NULL;
}

// The value need not be terminated.
bool options_set(ModelOptions *options, Option option, const char *value, size_t length,
                 Error *error);

// Reads the values that every kind of model takes.
bool options_check(ModelOptions *options, Error *error);

// Sets all that a query gives, and checks them.
bool options_parse(ModelOptions *options, const char *query, Error *error);

// Refuses the first option from `first` on that is given. `reason` goes on from its name.
bool options_forbid(const ModelOptions *options, Option first, const char *reason, Error *error);

// As a query, in one order.
typedef struct {
    char text[OPTION_COUNT * 2 * OPTION_SIZE];
} OptionsText;
OptionsText options_text(const ModelOptions *options);
