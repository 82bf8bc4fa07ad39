// Ranks names by edit distance, and joins them for messages.
#include "proto/text/nearest.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"

enum { COMPARED_LENGTH = 40 };

static int fold(char letter) {
    return letter == '_' ? '-' : letter | 0x20;
}

// Edit distance without regard to letter case or the kind of dash. A change costs as much as a
// removal and an insertion, which favours names that contain the text or are contained in it.
static size_t distance(const char *text, const char *name) {
    size_t length = strnlen(text, COMPARED_LENGTH);
    size_t row[COMPARED_LENGTH + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            bool same = fold(text[i - 1]) == fold(*name);
            size_t cost = same ? diagonal : size_min(row[i - 1], row[i]) + 1;
            diagonal = row[i];
            row[i] = cost;
        }
    }
    return row[length];
}

const char *nearest_name(const char *text, const char *const *names, size_t count) {
    const char *nearest = NULL;
    double least = 0.35; // one wrong letter in three
    for (size_t i = 0; i < count; i++) {
        if (!names[i])
            continue;
        // Relative to the lengths, or one-letter names would be near to everything.
        size_t lengths = strnlen(text, COMPARED_LENGTH) + strlen(names[i]);
        double share = (double)distance(text, names[i]) / (double)lengths;
        if (share < least) {
            least = share;
            nearest = names[i];
        }
    }
    return nearest;
}

NameList list_names(const char *const *names, size_t count) {
    NameList list = {""};
    for (size_t i = 0, length = 0; i < count && length < sizeof list.text; i++)
        if (names[i])
            length += snprintf(list.text + length, sizeof list.text - length, "%s%s",
                               length ? ", " : "", names[i]);
    return list;
}

NameList advise_on_names(const char *nearest, const char *const *names, size_t count) {
    NameList list = list_names(names, count), advice;
    if (nearest)
        snprintf(advice.text, sizeof advice.text, "the nearest is \"%.40s\" (of %.330s)", nearest,
                 list.text);
    else
        snprintf(advice.text, sizeof advice.text, "use one of %.380s", list.text);
    return advice;
}
