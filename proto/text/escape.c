// Reads the escapes of JSON strings (RFC 8259, section 7).
#include "proto/text/escape.h"

#include "proto/text/utf8.h"

enum { UNIT_LENGTH = 6 };

// The UTF-16 unit of a \uXXXX escape, or 0 if there is none.
static inline uint32_t read_unit(const char *text, size_t size) {
    if (size < UNIT_LENGTH || text[0] != '\\' || text[1] != 'u')
        return 0;
    uint32_t unit = 0;
#pragma GCC unroll 4
    for (int i = 2; i < UNIT_LENGTH; i++) {
        uint32_t digit = (uint32_t)text[i] - '0';
        uint32_t letter = ((uint32_t)text[i] | 0x20) - 'a';
        if (digit > 9 && letter > 5)
            return 0;
        unit = unit << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return unit;
}

static size_t read_units(const char *text, size_t size, uint32_t *character) {
    uint16_t units[2] = {(uint16_t)read_unit(text, size)};
    if (units[0] == 0)
        return 0;
    units[1] = (uint16_t)read_unit(text + UNIT_LENGTH, size - UNIT_LENGTH);
    int count = u16_mbtoucr(character, units, 2);
    return count > 0 ? (size_t)count * UNIT_LENGTH : 0;
}

size_t escape_read_any(const char *text, size_t size, uint32_t *character) {
    static const uint8_t SHORT_ESCAPES[256] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
    };
    if (text[0] != '\\') {
        size_t length = utf8_read(text, size, character);
        return *character < ' ' ? 0 : length;
    }
    *character = size > 1 ? SHORT_ESCAPES[(uint8_t)text[1]] : 0;
    return *character ? 2 : read_units(text, size, character);
}
