// What the fuzz targets share. Each defines fuzz_one, which libFuzzer calls with every input.
#pragma once

#include <string.h>

#include "compute/base/checked.h"
#include "proto/buffer.h"
#include "proto/v1/request.h"

// The `max_result` that programs are admitted under.
enum { FUZZ_MAX_RESULT = 1 << 20 };

// The input has not a byte to spare at either end. No memory may be held on return.
void fuzz_one(const Source *input);

// Ends the run, so that libFuzzer saves the input.
_Noreturn void fuzz_fail(const char *file, int line, const char *property);
#define require(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))

// Passes `done` on. A failure must have left a fresh error that blames the input, and this takes
// it away, so that the next cannot pass on its strength. `error` starts zeroed.
bool accepted(bool done, Error *error);

// Splits "HEAD@TAIL", so that a target can state the head's length itself: few mutations would
// keep a stated length true. Without an '@' it is false, and all of the input is the head.
bool split_input(const Source *input, Source *head, Source *tail);

// The bytes of a buffer, which is cleared, in a block of just their size. Free it with free_source.
Source take_source(Buffer *buffer);
void free_source(Source source);

// The same dtype, shape, bytes and quantisation. Either may be NULL.
bool same_tensor(const Tensor *a, const Tensor *b);

// If the program is admitted, every step reads earlier values, and what is kept fits the limit.
void check_admission(StepList *list);

// An ONNX model that takes `a`, fp32 [n,2], and `b`, int64 [n], and gives `y` and `z` of those
// types.
Model *two_input_model(void);

// A list of steps whose input is fp16.
Model *one_step_model(void);

// For a request that was read for two_input_model: it has every input, of the type that the model
// takes.
void check_inputs(const JobRequest *request);
