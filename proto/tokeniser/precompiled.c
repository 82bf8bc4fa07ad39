// Looks strings up in a double-array trie, in the layout of the darts-clone library.
#include "proto/tokeniser/precompiled.h"

#include <string.h>
#include <unigbrk.h>
#include <unistr.h>

#include "compute/base/memory.h"
#include "proto/base64/base64.h"
#include "proto/text/utf8.h"

// `tokenizers` looks a shorter grapheme up whole, and any other a character at a time.
enum { LONG_GRAPHEME_BYTES = 6 };

bool character_map_read(const Setting *setting, CharacterMap *map) {
    Source text;
    size_t size;
    if (!setting_read_text(setting, &text))
        return false;
    if (!base64_measure(text.bytes, text.size, "", &size, setting->error) || size < 8)
        return setting_fail(setting, "is damaged");
    if (!(map->block = memory_alloc(size)))
        return fail_out_of_memory(setting->error);
    if (!base64_decode(text.bytes, text.size, map->block, size) || map->block[0] < 4 ||
        map->block[0] > size - 4)
        return setting_fail(setting, "is damaged");
    map->unit_count = map->block[0] / 4;
    size_t start = 4 + 4 * map->unit_count;
    map->replacements = (Source){.bytes = (char *)map->block + start, .size = size - start};
    return !u8_check((uint8_t *)map->block + start, size - start) ||
           setting_fail(setting, "is damaged");
}

// A unit holds the byte that leads to it, whether a key ends there, and where its children are.
// The child for the byte 0 holds that key's value.
static uint32_t unit_at(const CharacterMap *map, size_t place) {
    return place < map->unit_count ? map->block[1 + place] : UINT32_MAX;
}

static size_t children_of(uint32_t unit) {
    return (size_t)(unit >> 10) << (unit & 1 << 9 ? 8 : 0);
}

// The replacement for the shortest key that these characters begin with; without bytes if none.
static Source look_up(const CharacterMap *map, const uint32_t *codes, size_t count) {
    const uint32_t IS_VALUE = 1U << 31, ENDS_KEY = 1U << 8;
    uint8_t key[LONG_GRAPHEME_BYTES];
    size_t size = 0, place = children_of(unit_at(map, 0));
    for (size_t i = 0; i < count; i++)
        size += u8_uctomb(key + size, codes[i], sizeof key - size);
    for (size_t i = 0; i < size && key[i]; i++) {
        uint32_t unit = unit_at(map, place ^= key[i]);
        if ((unit & (IS_VALUE | 0xFF)) != key[i])
            break;
        place ^= children_of(unit);
        if (!(unit & ENDS_KEY))
            continue;
        size_t start = unit_at(map, place) & ~IS_VALUE;
        if (start >= map->replacements.size || utf8_is_continuation(map->replacements.bytes[start]))
            break;
        const char *text = map->replacements.bytes + start;
        return (Source){.bytes = text, .size = strnlen(text, map->replacements.size - start)};
    }
    return (Source){0};
}

static bool replace(const CharacterMap *map, Chars old, Chars *out) {
    Source new = look_up(map, old.codes, old.count);
    size_t first = out->count;
    chars_decode(out, new.bytes, 0, new.size);
    for (size_t i = first; i < out->count; i++)
        out->origins[i] = old.origins[size_min(i - first, old.count - 1)];
    return new.bytes != NULL;
}

void character_map_apply(const CharacterMap *map, const Chars *in, Chars *out) {
    char *starts_grapheme = memory_alloc(in->count);
    if (!starts_grapheme) {
        out->failed = true;
        return;
    }
    u32_grapheme_breaks(in->codes, in->count, starts_grapheme);
    for (size_t from = 0, to; from < in->count; from = to) {
        size_t bytes = char_bytes(in->codes[from]);
        for (to = from + 1; to < in->count && !starts_grapheme[to]; to++)
            bytes += char_bytes(in->codes[to]);
        if (to - from > 1 && bytes < LONG_GRAPHEME_BYTES &&
            replace(map, chars_slice(in, from, to), out))
            continue;
        for (size_t i = from; i < to; i++)
            if (!replace(map, chars_slice(in, i, i + 1), out))
                chars_push(out, in->codes[i], in->origins[i]);
    }
    memory_free(starts_grapheme);
    // What was removed at the start goes with the first character, which so still opens the text.
    if (out->count)
        out->origins[0].start = in->origins[0].start;
}
