// Follows gRPC's PROTOCOL-HTTP2.md.
#include "proto/grpc/call.h"

#include <stdio.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "proto/text/utf8.h"

enum {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

unsigned grpc_status(ErrorCode code) {
    switch (code) {
    case ERROR_NONE: return GRPC_OK;
    case ERROR_UNAUTHORIZED: return GRPC_UNAUTHENTICATED;
    case ERROR_FORBIDDEN:
    case ERROR_FOREIGN_ORIGIN:
    case ERROR_READ_ONLY: return GRPC_PERMISSION_DENIED;
    case ERROR_NOT_FOUND: return GRPC_NOT_FOUND;
    case ERROR_METHOD_NOT_ALLOWED:
    case ERROR_NOT_ACCEPTABLE: return GRPC_UNIMPLEMENTED;
    case ERROR_UPLOAD_TIMEOUT:
    case ERROR_DEADLINE_EXCEEDED: return GRPC_DEADLINE_EXCEEDED;
    case ERROR_IN_USE:
    case ERROR_PRECONDITION_FAILED: return GRPC_FAILED_PRECONDITION;
    case ERROR_TOO_LARGE:
    case ERROR_NO_ROOM: return GRPC_RESOURCE_EXHAUSTED;
    case ERROR_QUEUE_FULL:
    case ERROR_LOADING:
    case ERROR_DAMAGED:
    case ERROR_DATABASE_UNAVAILABLE:
    case ERROR_STOPPING:
    case ERROR_OUT_OF_MEMORY: return GRPC_UNAVAILABLE;
    case ERROR_INTERNAL: return GRPC_INTERNAL;
    default: return GRPC_INVALID_ARGUMENT;
    }
}

// UTF-8, percent-encoded. A byte that is not UTF-8 becomes a question mark.
void grpc_spell_message(const char *message, StatusText *spelled) {
    char *out = spelled->text;
    for (const char *end = message + strlen(message); message < end;) {
        uint32_t character;
        size_t length = utf8_read(message, end - message, &character);
        if (length == 0 || (character >= ' ' && character <= '~' && character != '%')) {
            *out++ = (char)(length ? *message : '?');
            message++;
            continue;
        }
        while (length--)
            out += snprintf(out, sizeof "%FF", "%%%02X", (unsigned char)*message++);
    }
    *out = '\0';
}

bool grpc_is_content_type(const char *header) {
    size_t length = header ? strcspn(header, ";") : 0;
    return (length == strlen("application/grpc") || length == strlen("application/grpc+proto")) &&
           strncasecmp(header, "application/grpc+proto", length) == 0;
}

bool grpc_read_timeout(const char *header, uint64_t *nanoseconds, Error *error) {
    static const char UNITS[] = "numSMH";
    static const uint64_t UNIT_NS[] = {1, 1000, 1000000, 1000000000, 60000000000, 3600000000000};
    enum { MAX_DIGITS = 8 };
    *nanoseconds = 0;
    if (!header)
        return true;
    size_t digits = strspn(header, "0123456789");
    const char *unit = strlen(header) == digits + 1 ? strchr(UNITS, header[digits]) : NULL;
    if (!unit || digits == 0 || digits > MAX_DIGITS)
        return fail(error, ERROR_BAD_REQUEST, "grpc-timeout",
                    "grpc-timeout is \"%.40s\", but must be up to 8 digits and one of the units H, "
                    "M, S, m, u and n",
                    header);
    *nanoseconds = size_max(size_mul(strtoull(header, NULL, 10), UNIT_NS[unit - UNITS]), 1);
    return true;
}

bool grpc_read_coding(const char *header, Coding *coding, Error *error) {
    return compression_read_coding(header, coding, error) ||
           fail(error, ERROR_NOT_ACCEPTABLE, "grpc-encoding",
                "grpc-encoding is \"%.40s\"; send messages as gzip, as deflate or uncompressed",
                header);
}

void grpc_write_prefix(char prefix[PREFIX_SIZE], bool is_compressed, uint32_t size) {
    prefix[0] = (char)is_compressed;
    for (int i = PREFIX_SIZE - 1; i > 0; i--, size >>= 8)
        prefix[i] = (char)size;
}

static bool read_prefix(Arrival *arrival, Buffer *message, Error *error) {
    if (*arrival->prefix > 1)
        return fail(error, ERROR_BAD_REQUEST, NULL,
                    "a message starts with the byte %u; gRPC's prefix starts with 0, or 1 if the "
                    "message is compressed",
                    *arrival->prefix);
    arrival->is_compressed = *arrival->prefix;
    for (int i = 1; i < PREFIX_SIZE; i++)
        arrival->size = arrival->size << 8 | arrival->prefix[i];
    if (arrival->size > arrival->limit)
        return fail(error, ERROR_TOO_LARGE, NULL,
                    "the message has %zu bytes, which is over the limit of %zu; %s", arrival->size,
                    arrival->limit, arrival->advice);
    return buffer_expect(message, arrival->size) || fail_out_of_memory(error);
}

bool arrival_take(Arrival *arrival, Buffer *message, const char *bytes, size_t size, size_t *taken,
                  Error *error) {
    size_t head = size_min(PREFIX_SIZE - arrival->prefix_size, size);
    memcpy(arrival->prefix + arrival->prefix_size, bytes, head);
    arrival->prefix_size += *taken = head;
    if (arrival->prefix_size < PREFIX_SIZE)
        return true;
    if (head > 0 && !read_prefix(arrival, message, error))
        return false;
    size_t rest = size_min(arrival->size - message->size, size - head);
    buffer_append(message, bytes + head, rest);
    *taken += rest;
    arrival->is_whole = message->size == arrival->size;
    return !message->failed || fail_out_of_memory(error);
}
