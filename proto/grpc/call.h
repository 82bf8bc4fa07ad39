// How gRPC spells a call on HTTP/2: its headers, its status and the prefix of each message.
#pragma once

#include "proto/compression.h"

// The number for grpc-status.
unsigned grpc_status(ErrorCode code);

// The value of grpc-message.
typedef struct {
    char text[3 * MESSAGE_SIZE];
} StatusText;
void grpc_spell_message(const char *message, StatusText *spelled);

bool grpc_is_content_type(const char *header);

// Both headers may be NULL. No timeout reads as 0.
bool grpc_read_timeout(const char *header, uint64_t *nanoseconds, Error *error);
bool grpc_read_coding(const char *header, Coding *coding, Error *error);

// Before each message: whether it is compressed, and its size in four bytes.
enum { PREFIX_SIZE = 5 };
void grpc_write_prefix(char prefix[PREFIX_SIZE], bool is_compressed, uint32_t size);

// Gathers one message from the pieces in which it arrives. Start from a zeroed one, and set the
// first two members.
typedef struct {
    size_t limit;
    const char *advice; // for a message over the limit
    bool is_compressed, is_whole;

    // Private.
    unsigned char prefix[PREFIX_SIZE];
    size_t prefix_size, size;
} Arrival;

// Takes from the front of the piece what belongs to the message, and tells how much in `taken`.
bool arrival_take(Arrival *arrival, Buffer *message, const char *bytes, size_t size, size_t *taken,
                  Error *error);
