// A number is its nearest fp64, and then what an integer has beyond that.
#include "proto/qdrant/terms.h"

#include <stdlib.h>
#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/text/decimal.h"

enum { LOW_BITS = 36, EXCESS_BIAS = 1 << 20 };

static uint8_t secret[XXH3_SECRET_SIZE_MIN];

// So that nobody can choose two strings with one hash.
__attribute__((constructor)) static void draw_secret(void) {
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        abort();
}

static Term make_term(TermKind kind, uint64_t high, uint64_t low) {
    return term_first_of(kind) | ((Term)high << LOW_BITS | (low & ((1ULL << LOW_BITS) - 1)))
                                     << TERM_ROW_BITS;
}

static Term term_of_number(Json number) {
    static const uint64_t SIGN = 1ULL << 63;
    Decimal decimal = decimal_read(number.start, number.end);
    double nearest = decimal_round(&decimal).nearest + 0.0; // which makes -0 plain 0
    uint64_t bits, code;
    memcpy(&bits, &nearest, sizeof bits);
    bool is_integer =
        number_is_whole(number) &&
        decimal_to_integer(&decimal, decimal.negative ? DTYPE_INT64 : DTYPE_UINT64, &code);
    __int128 excess =
        is_integer ? (decimal.negative ? (__int128)(int64_t)code : code) - (__int128)nearest : 0;
    return make_term(is_integer ? TERM_INTEGER : TERM_REAL, bits & SIGN ? ~bits : bits | SIGN,
                     (uint64_t)(excess + EXCESS_BIAS));
}

Term term_of(Json value) {
    switch (walk_kind(value)) {
    case 'n': return term_first_of(TERM_NULL);
    case 't':
    case 'f': return make_term(TERM_BOOL, walk_kind(value) == 't', 0);
    case '{':
    case '[': return term_first_of(TERM_COMPOUND);
    case '"': break;
    default: return term_of_number(value);
    }
    XXH128_hash_t hash =
        XXH3_128bits_withSecret(value.start, walk_size(value), secret, sizeof secret);
    return make_term(TERM_STRING, hash.high64, hash.low64);
}

static bool visit_from(Json value, const KeyPath *path, size_t step, TermVisitor *visit,
                       void *context) {
    bool is_last = step == path->count;
    if (walk_kind(value) != '[' && (is_last || walk_kind(value) != '{'))
        return !is_last || visit(context, term_of(value));
    FOR_EACH_JSON (walk, value) {
        if (is_last) {
            bool is_null = walk_kind(walk.value) == 'n';
            if (!visit(context, is_null ? term_first_of(TERM_NULL_IN_LIST) : term_of(walk.value)))
                return false;
        } else if (key_path_leads_to(path, step, &walk)) {
            bool goes_on = visit_from(walk.value, path, step + 1, visit, context);
            if (!goes_on || path->steps[step].kind != STEP_EVERY_ELEMENT)
                return goes_on;
        }
    }
    return true;
}

bool terms_visit(Json payload, const KeyPath *path, TermVisitor *visit, void *context) {
    return visit_from(payload, path, 0, visit, context);
}

static int compare_terms(const void *left, const void *right) {
    Term a = *(const Term *)left, b = *(const Term *)right;
    return (a > b) - (a < b);
}

void terms_sort(Term *terms, size_t count) {
    if (count > 1)
        qsort(terms, count, sizeof *terms, compare_terms);
}
