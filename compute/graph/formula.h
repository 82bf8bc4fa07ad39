// The formulas that Dims stand for: polynomials whose factors are symbols and a few functions.
#pragma once

#include "compute/graph/graph.h"

enum { MAX_FACTORS = 8, MAX_TERMS = 48, FORMULA_BUCKETS = 1024 };

typedef struct {
    int64_t coefficient;
    uint16_t factors[MAX_FACTORS]; // formulas that are no sums, from 1; descending, and then 0
} Term;

// Terms are in descending order of their factors, so a constant comes last.
typedef struct {
    size_t count;
    Term terms[MAX_TERMS];
} Polynomial;

typedef enum {
    FORMULA_SYMBOL,
    FORMULA_SUM,
    FORMULA_QUOTIENT,
    FORMULA_MIN,
    FORMULA_MAX,
    FORMULA_BROADCAST,
} FormulaKind;

// Where a value can lie. `low_if_filled` holds in the jobs that have no empty axis.
typedef struct {
    double low, low_if_filled, high;
} Bounds;

typedef struct {
    FormulaKind kind;
    Dim left, right;
    const Term *terms;
    size_t term_count;
    const char *name; // a symbol's, or NULL
    Bounds bounds;
    uint64_t symbols;      // a bit for each that it depends on; the last bit stands for any number
    size_t next_in_bucket; // from 1
} Formula;

typedef enum { REQUIRE_EQUAL, REQUIRE_AT_MOST, REQUIRE_BROADCAST } RequirementKind;

typedef struct Requirement {
    RequirementKind kind;
    Dim left, right;
    const char *what;
    const Origin *origin;
    struct Requirement *next;
} Requirement;

// Each formula comes after those that it uses.
struct Formulas {
    Formula *list;
    size_t capacity, symbol_count;
    uint16_t buckets[FORMULA_BUCKETS];
    uint64_t filled_symbols; // those that a proof took to be at least 1
    Requirement *requirements, **last_requirement;
};

static inline const Formula *formula_of(const Graph *graph, Dim dim) {
    return &graph->formulas->list[dim - FIRST_DIM_CODE];
}

static inline Dim factor_dim(uint16_t factor) {
    return FIRST_DIM_CODE + factor - 1;
}

Bounds dim_bounds(const Graph *graph, Dim dim);

// Finds the function of two Dims among the formulas, or adds it.
Dim formula_intern(Graph *graph, FormulaKind kind, Dim left, Dim right);

// Between a Dim and its terms.
void polynomial_of(const Graph *graph, Dim dim, Polynomial *polynomial);
Dim polynomial_intern(Graph *graph, const Polynomial *polynomial);

// Adds a * b to the polynomial.
void polynomial_add_product(Graph *graph, Polynomial *polynomial, const Term *a, const Term *b);

Bounds polynomial_bounds(const Graph *graph, const Polynomial *polynomial);

// For a requirement that fails with these values. Always false.
bool requirement_fail(const Requirement *requirement, const char *left, const char *right,
                      Error *error);

// "2*tokens+1".
DimsText dim_text(const Graph *graph, Dim dim);
