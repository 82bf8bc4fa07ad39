// Tells what an upload is from its first bytes, so that a wrong one is refused before it is all in.
#pragma once

#include <stddef.h>

#include "compute/base/error.h"

// The last is no file of tensors, so sniff_format refuses it.
typedef enum { FILE_JSON, FILE_NPY, FILE_SAFETENSORS, FILE_NPZ, FILE_ONNX } FileFormat;

enum { SNIFF_BYTES = 256 };

// Give it at least SNIFF_BYTES, or all there is; it looks no further. For anything but these
// formats it fails, and says what the bytes are and what to send instead.
bool sniff_format(const char *bytes, size_t size, FileFormat *format, Error *error);

// The same for a model, which is FILE_ONNX. Any text is left to the reader of JSON.
bool sniff_model(const char *bytes, size_t size, FileFormat *format, Error *error);
