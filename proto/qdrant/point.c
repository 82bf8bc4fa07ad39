// A UUID's first digit is the highest of its key, so keys sort as their texts do.
#include "proto/qdrant/point.h"

#include <ctype.h>

#include "proto/text/decimal.h"

static const char DIGITS[] = "0123456789abcdef";
enum { UUID_DIGITS = 32 };

static bool follows_hyphen(int digit) {
    return digit == 8 || digit == 12 || digit == 16 || digit == 20;
}

bool id_read_uuid(const char *text, RowKey *id) {
    bool has_hyphens = strlen(text) > UUID_DIGITS;
    *id = (RowKey){.kind = ID_UUID};
    for (int i = 0; i < UUID_DIGITS; i++, text++) {
        if ((has_hyphens && follows_hyphen(i) && *text++ != '-') || !isxdigit((uint8_t)*text))
            return false;
        uint64_t *half = i < UUID_DIGITS / 2 ? &id->high : &id->low;
        *half = *half << 4 | (uint64_t)(strchr(DIGITS, tolower(*text)) - DIGITS);
    }
    return !*text;
}

IdText id_text(const RowKey *id) {
    IdText spelled = {""};
    char *out = spelled.text;
    if (id->kind == ID_NUMBER) {
        *decimal_write_unsigned(out, id->low) = '\0';
        return spelled;
    }
    *out++ = '"';
    for (int i = 0; i < UUID_DIGITS; i++) {
        if (follows_hyphen(i))
            *out++ = '-';
        *out++ = DIGITS[(i < UUID_DIGITS / 2 ? id->high : id->low) >> (60 - i % 16 * 4) & 15];
    }
    *out = '"';
    return spelled;
}

bool number_is_whole(Json number) {
    const char *at = number.start + (*number.start == '-');
    while (at < number.end && decimal_is_digit(*at))
        at++;
    return at == number.end;
}

void point_report(Error *error, ErrorCode code, const char *path, const RowKey *id,
                  const char *problem) {
    if (id)
        error_set(error, code, path, "%s (point %s) %s", path, id_text(id).text, problem);
    else
        error_set(error, code, path, "%s %s", *path ? path : "the body", problem);
}
