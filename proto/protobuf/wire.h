// Reads the wire format of Protocol Buffers in place, without a schema and without allocating.
//
// The first fault is kept in a WireFault, and from then on every message seems empty. So a caller
// reads all that it wants, and checks once.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "compute/base/error.h"

enum { MAX_WIRE_DEPTH = 32 };

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

// Start from a zeroed one. It reads as "field `number` of `message` `problem`".
typedef struct {
    const char *problem; // NULL while all is well
    const char *message;
    uint32_t number;
    const char *at;
} WireFault;

// What is left to read of a message.
typedef struct {
    const char *at, *end;
    const char *name; // of its type, for faults
    int depth;
    WireFault *fault;
} Wire;

typedef struct {
    uint32_t number;
    WireType type;
    uint64_t value; // unless it is of WIRE_BYTES
    Wire content;   // its own bytes
} WireField;

typedef struct {
    const char *bytes;
    size_t size;
} WireBytes;

Wire wire_open(const char *bytes, size_t size, const char *name, WireFault *fault);

// The next field, and the next that has this number. False at the end.
bool wire_next(Wire *message, WireField *field);
bool wire_find(Wire *message, uint32_t number, WireField *field);

// How often a field occurs.
size_t wire_count(Wire message, uint32_t number);

// The occurrence that counts, of a field that is not repeated. Where there is none, it is an empty
// one of this type, and so reads as the default.
WireField wire_last(Wire message, uint32_t number, WireType type);

// What a field holds. Another wire type is a fault.
uint64_t wire_number(const WireField *field, WireType type);
WireBytes wire_bytes(const WireField *field);
Wire wire_message(const WireField *field, const char *name);

WireBytes wire_last_bytes(Wire message, uint32_t number);

// An entry of a map from strings to messages of the type `name`.
typedef struct {
    WireBytes key;
    Wire value;
} WireEntry;
WireEntry wire_entry(const WireField *field, const char *name);

WireBytes wire_text(const char *text);
bool wire_equal(WireBytes a, WireBytes b);

// Copies what fits, with a terminator. False if that is not all, or if it holds a NUL.
bool wire_copy_text(WireBytes text, char *copy, size_t size);

// Makes a fault the error of a request.
bool wire_check(const WireFault *fault, Error *error);

// Walks over the numbers of a repeated field, packed or not. Set the first three members.
typedef struct {
    Wire message;
    uint32_t number;
    WireType type;
    Wire packed;
} WireNumbers;

bool wire_next_number(WireNumbers *numbers, uint64_t *value);
size_t wire_count_numbers(WireNumbers numbers);
