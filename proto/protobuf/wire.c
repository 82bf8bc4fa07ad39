// Takes tags, numbers and lengths from the bytes of a message, and never reads past its end.
#include "proto/protobuf/wire.h"

#include <string.h>

enum { MAX_FIELD_NUMBER = (1 << 29) - 1 };

static bool blame(const Wire *wire, uint32_t number, const char *problem) {
    if (!wire->fault->problem)
        *wire->fault = (WireFault){problem, wire->name, number, wire->at};
    return false;
}

static bool take_varint(Wire *wire, uint32_t number, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (wire->at == wire->end)
            return blame(wire, number, "is cut short");
        uint8_t byte = (uint8_t)*wire->at++;
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return blame(wire, number, "has a number of more than ten bytes");
}

static bool take_number(Wire *wire, uint32_t number, WireType type, uint64_t *value) {
    if (type == WIRE_VARINT)
        return take_varint(wire, number, value);
    size_t size = type == WIRE_FIXED32 ? sizeof(uint32_t) : sizeof(uint64_t);
    if ((size_t)(wire->end - wire->at) < size)
        return blame(wire, number, "is cut short");
    *value = 0;
    memcpy(value, wire->at, size);
    wire->at += size;
    return true;
}

Wire wire_open(const char *bytes, size_t size, const char *name, WireFault *fault) {
    return (Wire){.at = bytes, .end = size ? bytes + size : bytes, .name = name, .fault = fault};
}

bool wire_next(Wire *message, WireField *field) {
    uint64_t tag, length;
    if (message->fault->problem || message->at == message->end || !take_varint(message, 0, &tag))
        return false;
    if (tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER)
        return blame(message, 0, "has no valid number");
    *field = (WireField){.number = tag >> 3, .type = tag & 7, .content = *message};
    switch (field->type) {
    case WIRE_VARINT:
    case WIRE_FIXED32:
    case WIRE_FIXED64: return take_number(message, field->number, field->type, &field->value);
    case WIRE_BYTES: break;
    default: return blame(message, field->number, "has an unknown wire type");
    }
    if (!take_varint(message, field->number, &length))
        return false;
    if (length > (size_t)(message->end - message->at))
        return blame(message, field->number, "is cut short");
    field->content.at = message->at;
    field->content.end = message->at += length;
    return true;
}

bool wire_find(Wire *message, uint32_t number, WireField *field) {
    while (wire_next(message, field))
        if (field->number == number)
            return true;
    return false;
}

size_t wire_count(Wire message, uint32_t number) {
    size_t count = 0;
    for (WireField field; wire_find(&message, number, &field);)
        count++;
    return count;
}

WireField wire_last(Wire message, uint32_t number, WireType type) {
    WireField last = {.number = number, .type = type, .content = message};
    last.content.end = message.at;
    for (WireField field; wire_find(&message, number, &field);)
        last = field;
    return last;
}

static bool has_type(const WireField *field, WireType type) {
    return field->type == type || blame(&field->content, field->number, "has the wrong wire type");
}

uint64_t wire_number(const WireField *field, WireType type) {
    return has_type(field, type) ? field->value : 0;
}

WireBytes wire_bytes(const WireField *field) {
    const Wire *content = &field->content;
    return (WireBytes){content->at, has_type(field, WIRE_BYTES) ? content->end - content->at : 0};
}

Wire wire_message(const WireField *field, const char *name) {
    Wire message = field->content;
    if (has_type(field, WIRE_BYTES) && ++message.depth > MAX_WIRE_DEPTH)
        blame(&message, field->number, "is nested too deeply");
    message.name = name;
    return message;
}

WireBytes wire_last_bytes(Wire message, uint32_t number) {
    WireField field = wire_last(message, number, WIRE_BYTES);
    return wire_bytes(&field);
}

WireEntry wire_entry(const WireField *field, const char *name) {
    Wire entry = wire_message(field, "a map's entry");
    WireField value = wire_last(entry, 2, WIRE_BYTES);
    return (WireEntry){wire_last_bytes(entry, 1), wire_message(&value, name)};
}

WireBytes wire_text(const char *text) {
    return (WireBytes){text, strlen(text)};
}

bool wire_equal(WireBytes a, WireBytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

bool wire_copy_text(WireBytes text, char *copy, size_t size) {
    size_t length = text.size < size ? text.size : size - 1;
    if (length > 0)
        memcpy(copy, text.bytes, length);
    copy[length] = '\0';
    return strlen(copy) == text.size;
}

bool wire_check(const WireFault *fault, Error *error) {
    return !fault->problem ||
           fail(error, ERROR_INVALID_DATA, NULL, "the message is malformed: field %u of %s %s",
                fault->number, fault->message, fault->problem);
}

bool wire_next_number(WireNumbers *numbers, uint64_t *value) {
    while (numbers->packed.at == numbers->packed.end) {
        WireField field;
        if (!wire_find(&numbers->message, numbers->number, &field))
            return false;
        if (field.type != WIRE_BYTES) {
            *value = field.value;
            return has_type(&field, numbers->type);
        }
        numbers->packed = field.content;
    }
    return take_number(&numbers->packed, numbers->number, numbers->type, value);
}

size_t wire_count_numbers(WireNumbers numbers) {
    size_t count = 0;
    for (uint64_t value; wire_next_number(&numbers, &value);)
        count++;
    return count;
}
