// What lets the host's headers, which follow this, mean the same in OpenCL C.
#pragma OPENCL FP_CONTRACT OFF

typedef uchar uint8_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;

// The host's doubles are read as bits, since a device need not have the type.
#define bool uchar
#define double ulong

// An address has the number of its heap, from 1, above its offset: see compute/opencl/memory.h.
#define ON_GPU(Type) ulong
