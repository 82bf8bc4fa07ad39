// Keeps one copy of each formula, with the bounds of its value.
#include "compute/graph/formula.h"

#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/graph/builder.h"

// No axis is longer, and a job in which any formula passes the second is refused.
static const double LARGEST_SYMBOL = 0x1p56, LARGEST_VALUE = 0x1p62;

Bounds dim_bounds(const Graph *graph, Dim dim) {
    return dim_is_fixed(dim) ? (Bounds){(double)dim, (double)dim, (double)dim}
                             : formula_of(graph, dim)->bounds;
}

static Bounds multiply_bounds(Bounds a, Bounds b) {
    double corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    double filled[] = {a.low_if_filled * b.low_if_filled, a.low_if_filled * b.high,
                       a.high * b.low_if_filled, corners[3]};
    Bounds bounds = {INFINITY, INFINITY, -INFINITY};
    for (size_t i = 0; i < COUNT_OF(corners); i++)
        bounds = (Bounds){fmin(bounds.low, corners[i]), fmin(bounds.low_if_filled, filled[i]),
                          fmax(bounds.high, corners[i])};
    return bounds;
}

Bounds polynomial_bounds(const Graph *graph, const Polynomial *polynomial) {
    Bounds sum = {0};
    for (const Term *term = polynomial->terms; term < polynomial->terms + polynomial->count;
         term++) {
        double coefficient = (double)term->coefficient;
        Bounds part = {coefficient, coefficient, coefficient};
        for (size_t i = 0; i < MAX_FACTORS && term->factors[i]; i++)
            part = multiply_bounds(part, dim_bounds(graph, factor_dim(term->factors[i])));
        sum = (Bounds){sum.low + part.low, sum.low_if_filled + part.low_if_filled,
                       sum.high + part.high};
    }
    return sum;
}

static Bounds function_bounds(FormulaKind kind, Bounds a, Bounds b) {
    Bounds least = {fmin(a.low, b.low), fmin(a.low_if_filled, b.low_if_filled),
                    fmin(a.high, b.high)};
    Bounds most = {fmax(a.low, b.low), fmax(a.low_if_filled, b.low_if_filled),
                   fmax(a.high, b.high)};
    if (kind == FORMULA_MIN || kind == FORMULA_MAX)
        return kind == FORMULA_MIN ? least : most;
    if (kind == FORMULA_BROADCAST)
        return (Bounds){least.low, least.low_if_filled, most.high};
    if (b.low == b.high && b.low > 0)
        return (Bounds){floor(a.low / b.low), floor(a.low_if_filled / b.low),
                        floor(a.high / b.low)};
    if (a.low >= 0 && b.low >= 0)
        return (Bounds){0, 0, a.high};
    return (Bounds){-LARGEST_VALUE, -LARGEST_VALUE, LARGEST_VALUE};
}

static uint64_t symbols_of(const Graph *graph, Dim dim) {
    return dim_is_fixed(dim) ? 0 : formula_of(graph, dim)->symbols;
}

static size_t bucket_of(const Formula *formula) {
    const uint64_t odd = 0x9E3779B97F4A7C15;
    uint64_t hash = ((uint64_t)formula->left * odd + (uint64_t)formula->right) * odd;
    for (size_t i = 0; i < formula->term_count; i++)
        hash =
            (hash + (uint64_t)formula->terms[i].coefficient * odd + formula->terms[i].factors[0]) *
            odd;
    for (const char *letter = formula->name; letter && *letter; letter++)
        hash = (hash + (uint8_t)*letter) * odd;
    return (hash >> 32) % FORMULA_BUCKETS;
}

static bool are_alike(const Formula *a, const Formula *b) {
    if (a->kind != b->kind || a->left != b->left || a->right != b->right ||
        a->term_count != b->term_count)
        return false;
    if (a->kind == FORMULA_SYMBOL)
        return a->name && b->name && strcmp(a->name, b->name) == 0;
    return !a->terms || memcmp(a->terms, b->terms, a->term_count * sizeof(Term)) == 0;
}

static Dim append(Graph *graph, Formula formula, uint16_t *bucket) {
    Formulas *formulas = graph->formulas;
    if (graph->formula_count == MAX_FORMULAS)
        graph_refuse(graph, ERROR_TOO_LARGE, "the model's shapes take over %d different formulas",
                     MAX_FORMULAS);
    formulas->list = graph_grow(graph, formulas->list, graph->formula_count, &formulas->capacity,
                                sizeof formula);
    if (formula.terms)
        formula.terms = memcpy(graph_alloc(graph, formula.term_count, sizeof(Term)), formula.terms,
                               formula.term_count * sizeof(Term));
    if (formula.name)
        formula.name = graph_text(graph, formula.name, strlen(formula.name));
    if (formula.kind == FORMULA_SYMBOL)
        formula.symbols = UINT64_C(1) << size_min(formulas->symbol_count++, 63);
    Bounds *bounds = &formula.bounds;
    *bounds =
        (Bounds){fmax(bounds->low, -LARGEST_VALUE), fmax(bounds->low_if_filled, -LARGEST_VALUE),
                 fmin(bounds->high, LARGEST_VALUE)};
    formula.next_in_bucket = *bucket;
    formulas->list[graph->formula_count++] = formula;
    *bucket = (uint16_t)graph->formula_count;
    return factor_dim(*bucket);
}

static Dim intern(Graph *graph, Formula formula) {
    if (!graph->formulas) {
        graph->formulas = graph_alloc(graph, 1, sizeof(Formulas));
        graph->formulas->last_requirement = &graph->formulas->requirements;
    }
    const Formula *list = graph->formulas->list;
    uint16_t *bucket = &graph->formulas->buckets[bucket_of(&formula)];
    for (size_t at = *bucket; at; at = list[at - 1].next_in_bucket)
        if (are_alike(&list[at - 1], &formula))
            return factor_dim((uint16_t)at);
    return append(graph, formula, bucket);
}

Dim dim_symbol(Graph *graph, const char *name) {
    return intern(graph, (Formula){FORMULA_SYMBOL, .name = name, .bounds = {0, 1, LARGEST_SYMBOL}});
}

Dim formula_intern(Graph *graph, FormulaKind kind, Dim left, Dim right) {
    Bounds bounds = function_bounds(kind, dim_bounds(graph, left), dim_bounds(graph, right));
    bool swaps = kind != FORMULA_QUOTIENT && left > right;
    return intern(graph,
                  (Formula){kind, swaps ? right : left, swaps ? left : right, .bounds = bounds,
                            .symbols = symbols_of(graph, left) | symbols_of(graph, right)});
}

void polynomial_of(const Graph *graph, Dim dim, Polynomial *polynomial) {
    polynomial->count = dim != 0;
    if (dim_is_fixed(dim)) {
        polynomial->terms[0] = (Term){.coefficient = dim};
    } else if (formula_of(graph, dim)->kind != FORMULA_SUM) {
        polynomial->terms[0] = (Term){1, {(uint16_t)(dim - FIRST_DIM_CODE + 1)}};
    } else {
        polynomial->count = formula_of(graph, dim)->term_count;
        memcpy(polynomial->terms, formula_of(graph, dim)->terms, polynomial->count * sizeof(Term));
    }
}

Dim polynomial_intern(Graph *graph, const Polynomial *polynomial) {
    const Term *first = polynomial->terms;
    if (polynomial->count == 0)
        return 0;
    if (polynomial->count == 1 && !first->factors[0])
        return dim_of(first->coefficient);
    if (polynomial->count == 1 && first->coefficient == 1 && !first->factors[1])
        return factor_dim(first->factors[0]);
    Formula sum = {FORMULA_SUM, .terms = first, .term_count = polynomial->count,
                   .bounds = polynomial_bounds(graph, polynomial)};
    for (const Term *term = first; term < first + polynomial->count; term++)
        for (size_t i = 0; i < MAX_FACTORS && term->factors[i]; i++)
            sum.symbols |= symbols_of(graph, factor_dim(term->factors[i]));
    return intern(graph, sum);
}

static noreturn void refuse_intricacy(Graph *graph) {
    graph_refuse(graph, ERROR_TOO_LARGE,
                 "a size takes too intricate a formula; export the model with fewer open axes");
}

static noreturn void refuse_overflow(Graph *graph) {
    graph_refuse(graph, ERROR_TOO_LARGE, "a size or an index would not fit 64 bits");
}

static Term multiply_terms(Graph *graph, const Term *a, const Term *b) {
    Term product = {0};
    if (__builtin_mul_overflow(a->coefficient, b->coefficient, &product.coefficient))
        refuse_overflow(graph);
    for (size_t i = 0, j = 0;;) {
        uint16_t left = i < MAX_FACTORS ? a->factors[i] : 0;
        uint16_t right = j < MAX_FACTORS ? b->factors[j] : 0;
        if (!left && !right)
            return product;
        if (i + j == MAX_FACTORS)
            refuse_intricacy(graph);
        product.factors[i + j] = left > right ? left : right;
        *(left > right ? &i : &j) += 1;
    }
}

static int compare_factors(const Term *a, const Term *b) {
    for (size_t i = 0; i < MAX_FACTORS; i++)
        if (a->factors[i] != b->factors[i])
            return a->factors[i] - b->factors[i];
    return 0;
}

void polynomial_add_product(Graph *graph, Polynomial *polynomial, const Term *a, const Term *b) {
    Term term = multiply_terms(graph, a, b);
    Term *place = polynomial->terms, *end = place + polynomial->count;
    while (place < end && compare_factors(place, &term) > 0)
        place++;
    if (place == end || compare_factors(place, &term) != 0) {
        if (polynomial->count++ == MAX_TERMS)
            refuse_intricacy(graph);
        memmove(place + 1, place, (size_t)(end++ - place) * sizeof term);
        *place = term;
    } else if (__builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient)) {
        refuse_overflow(graph);
    }
    if (place->coefficient == 0) {
        memmove(place, place + 1, (size_t)(end - place - 1) * sizeof term);
        polynomial->count--;
    }
}
