// Ranks media types as RFC 9110 does: the most specific range that matches gives the weight.
#include "proto/accept.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char BLANKS[] = " \t";

typedef struct {
    const char *place; // NULL if the range is not listed
    double weight;
} Listing;

// Moves to the next comma or semicolon that is not in quotes, or to the end.
static const char *skip_item(const char *at) {
    for (bool quoted = false; *at && (quoted || (*at != ',' && *at != ';')); at++) {
        if (*at == '"')
            quoted = !quoted;
        else if (quoted && *at == '\\' && at[1])
            at++;
    }
    return at;
}

static Listing find_range(const char *at, const char *range) {
    while (*at) {
        at += strspn(at, " \t,");
        Listing listing = {at, 1};
        size_t length = strcspn(at, " \t,;");
        for (at = skip_item(at); *at == ';'; at = skip_item(at)) {
            at += 1 + strspn(at + 1, BLANKS);
            if (strncasecmp(at, "q=", 2) == 0)
                listing.weight = strtod(at + 2, NULL);
        }
        if (length == strlen(range) && strncasecmp(listing.place, range, length) == 0)
            return listing;
    }
    return (Listing){0};
}

Acceptance accept_weigh(const char *header, const char *other_type) {
    Listing other = find_range(header ? header : "", other_type);
    if (!(other.weight > 0))
        return (Acceptance){.takes_json = true};
    Listing json = find_range(header, "application/json");
    bool wins_ties = !json.place || other.place < json.place;
    if (!json.place)
        json = find_range(header, "application/*");
    if (!json.place)
        json = find_range(header, "*/*");
    return (Acceptance){
        .prefers_other = other.weight > json.weight || (other.weight == json.weight && wins_ties),
        .takes_json = json.weight > 0,
    };
}

Coding accept_choose_coding(const char *header) {
    if (!header)
        return CODING_IDENTITY;
    Listing identity = find_range(header, CODING_NAMES[CODING_IDENTITY]);
    double gzip = find_range(header, CODING_NAMES[CODING_GZIP]).weight;
    double deflate = find_range(header, CODING_NAMES[CODING_DEFLATE]).weight;
    if (deflate > gzip)
        return deflate > identity.weight ? CODING_DEFLATE : CODING_IDENTITY;
    bool singled_out = gzip > deflate || identity.place;
    return singled_out && gzip > identity.weight ? CODING_GZIP : CODING_IDENTITY;
}

bool accept_is_bare_gzip(const char *header) {
    return header && strcasecmp(header, CODING_NAMES[CODING_GZIP]) == 0;
}
