// What Dims come to in a job, and how they are written.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compute/graph/formula.h"

static bool evaluate_sum(const Formula *formula, const int64_t *sizes, int64_t *sum) {
    bool overflows = false;
    *sum = 0;
    for (const Term *term = formula->terms; term < formula->terms + formula->term_count; term++) {
        int64_t product = term->coefficient;
        for (size_t i = 0; i < MAX_FACTORS && term->factors[i]; i++)
            overflows |= __builtin_mul_overflow(product, sizes[term->factors[i] - 1], &product);
        overflows |= __builtin_add_overflow(*sum, product, sum);
    }
    if (overflows || *sum > INT64_C(1) << 62 || *sum < -(INT64_C(1) << 62)) {
        *sum = 0;
        return false;
    }
    return true;
}

static int64_t evaluate_function(FormulaKind kind, int64_t a, int64_t b) {
    switch (kind) {
    case FORMULA_MIN: return a < b ? a : b;
    case FORMULA_MAX: return a > b ? a : b;
    case FORMULA_BROADCAST: return a == 1 ? b : a;
    default: return b && a != INT64_MIN ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
    }
}

bool requirement_fail(const Requirement *requirement, const char *left, const char *right,
                      Error *error) {
    static const char *const DEMANDS[] = {[REQUIRE_EQUAL] = "they must be equal",
                                          [REQUIRE_AT_MOST] = "the first may not be the larger",
                                          [REQUIRE_BROADCAST] = "they do not broadcast"};
    return origin_fail(requirement->origin, error, ERROR_SHAPE_MISMATCH, "%s are %s and %s, but %s",
                       requirement->what, left, right, DEMANDS[requirement->kind]);
}

static bool check_requirement(const Graph *graph, const Requirement *requirement,
                              const int64_t *sizes, Error *error) {
    int64_t a = dim_in(sizes, requirement->left), b = dim_in(sizes, requirement->right);
    if (a == b || (requirement->kind == REQUIRE_AT_MOST && a < b) ||
        (requirement->kind == REQUIRE_BROADCAST && (a == 1 || b == 1)))
        return true;
    return requirement_fail(requirement, dim_text(graph, dim_of(a)).text,
                            dim_text(graph, dim_of(b)).text, error);
}

bool dims_evaluate(const Graph *graph, int64_t *sizes, Error *error) {
    const Formulas *formulas = graph->formulas;
    bool fits = true;
    size_t empty = 0;
    for (size_t i = 0; i < graph->formula_count; i++) {
        const Formula *formula = &formulas->list[i];
        if (formula->kind == FORMULA_SUM)
            fits &= evaluate_sum(formula, sizes, &sizes[i]);
        else if (formula->kind != FORMULA_SYMBOL)
            sizes[i] = evaluate_function(formula->kind, dim_in(sizes, formula->left),
                                         dim_in(sizes, formula->right));
        else if (sizes[i] == 0 && formula->symbols & formulas->filled_symbols)
            empty = i + 1;
    }
    if (empty)
        return fail(error, ERROR_SHAPE_MISMATCH, NULL,
                    "the inputs' axis %s has size 0, and this model needs at least 1",
                    dim_text(graph, factor_dim((uint16_t)empty)).text);
    if (!fits)
        return fail(error, ERROR_TOO_LARGE, NULL,
                    "with inputs of these shapes, a size in the model would not fit 64 bits");
    for (const Requirement *at = formulas ? formulas->requirements : NULL; at; at = at->next)
        if (!check_requirement(graph, at, sizes, error))
            return false;
    return true;
}

// Text

__attribute__((format(printf, 2, 3))) static void put(DimsText *out, const char *format, ...) {
    size_t used = strlen(out->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->text + used, sizeof out->text - used, format, arguments);
    va_end(arguments);
}

static void put_dim(DimsText *out, const Graph *graph, Dim dim);

static void put_term(DimsText *out, const Graph *graph, const Term *term, bool is_first) {
    bool shows_coefficient = term->coefficient != 1 || !term->factors[0];
    put(out, "%s", !is_first && term->coefficient > 0 ? "+" : "");
    if (shows_coefficient)
        put(out, "%" PRId64, term->coefficient);
    for (size_t i = 0; i < MAX_FACTORS && term->factors[i]; i++) {
        put(out, "%s", i > 0 || shows_coefficient ? "*" : "");
        put_dim(out, graph, factor_dim(term->factors[i]));
    }
}

// Every level writes something before it goes deeper, so a full text ends the descent.
static void put_dim(DimsText *out, const Graph *graph, Dim dim) {
    static const char *const NAMES[] = {[FORMULA_QUOTIENT] = "div",
                                        [FORMULA_MIN] = "min",
                                        [FORMULA_MAX] = "max",
                                        [FORMULA_BROADCAST] = "broadcast"};
    if (strlen(out->text) + 1 == sizeof out->text)
        return;
    if (dim_is_fixed(dim)) {
        put(out, "%" PRId64, dim);
        return;
    }
    const Formula *formula = formula_of(graph, dim);
    if (formula->kind == FORMULA_SYMBOL) {
        put(out, "%s", formula->name ? formula->name : "?");
    } else if (formula->kind == FORMULA_SUM) {
        for (size_t i = 0; i < formula->term_count; i++)
            put_term(out, graph, &formula->terms[i], i == 0);
    } else {
        put(out, "%s(", NAMES[formula->kind]);
        put_dim(out, graph, formula->left);
        put(out, ",");
        put_dim(out, graph, formula->right);
        put(out, ")");
    }
}

DimsText dim_text(const Graph *graph, Dim dim) {
    DimsText out = {""};
    put_dim(&out, graph, dim);
    return out;
}

DimsText dims_text(const Graph *graph, const Dims *dims) {
    DimsText out = {"["};
    for (int axis = 0; axis < dims->rank; axis++) {
        put(&out, "%s", axis ? "," : "");
        put_dim(&out, graph, dims->at[axis]);
    }
    put(&out, "]");
    return out;
}
