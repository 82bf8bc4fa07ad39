// Keeps any tensors in a plain .safetensors file, and reads any such file as tensors.
//
// What the format cannot say goes into __metadata__, under keys that start with "gemmd.":
//
//   gemmd.version          "1". Without it the file is taken as it is.
//   gemmd.dtype:NAME       "int4" and "[3,5]", for 4- and 2-bit values. The entry NAME is then
//   gemmd.shape:NAME         their packed bytes, as 1-D U8.
//   gemmd.scale:NAME       The entries that hold these parts of NAME. They are called NAME.scale
//   gemmd.zero_point:NAME    and NAME.zero_point, with "_" added until the name is free.
//   gemmd.block:NAME       "[1,32]"
//
// Tensor.as_fp64 is not kept. Any thread; no shared state.
#pragma once

#include "proto/files/safetensors.h"

typedef enum { PART_DATA, PART_SCALE, PART_ZERO_POINT, PART_COUNT } Part;

// One tensor of a file.
typedef struct {
    const char *name;
    Array parts[PART_COUNT]; // of DTYPE_NONE where absent
    bool blocked;
    Shape block;
} Item;

typedef struct {
    Item *items; // sorted by name
    size_t item_count;
    Safetensors file; // its notes are those that are not ours
} Archive;

// Describes a whole file without touching its data. Call archive_clear whether or not this
// succeeds.
bool archive_read(const Source *file, Archive *archive, Error *error);

// Borrows or copies as array_load does. NULL on failure, as when a scale does not fit its data.
Tensor *archive_load(const Item *item, const Source *file, Error *error);

void archive_clear(Archive *archive);

typedef struct {
    const char *name;
    const Tensor *tensor;
} NamedTensor;

// A file to be written: `header`, then the tensor_bytes of each of `tensors`, without gaps. Wider
// dtypes come first, so that every array can be used in place.
typedef struct {
    Buffer header;
    const Tensor **tensors; // borrowed; their data is not read, and may be made later
    size_t tensor_count;
    size_t file_size;
} ArchivePlan;

// Notes under our own keys are left out. Call archive_plan_clear whether or not this succeeds.
bool archive_plan(const NamedTensor *tensors, size_t tensor_count, const Note *notes,
                  size_t note_count, ArchivePlan *plan, Error *error);

void archive_plan_clear(ArchivePlan *plan);
