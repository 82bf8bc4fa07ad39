// Arithmetic on Dims, and what can be proved about them before any job.
#include "compute/graph/dim.h"

#include <string.h>

#include "compute/graph/builder.h"
#include "compute/graph/formula.h"

// How far a proof looks into nested minima and maxima.
enum { PROOF_DEPTH = 4 };

// Adds the Dim times a term.
static void accumulate(Graph *graph, Polynomial *sum, Dim dim, Term times) {
    Polynomial terms;
    polynomial_of(graph, dim, &terms);
    for (size_t i = 0; i < terms.count; i++)
        polynomial_add_product(graph, sum, &terms.terms[i], &times);
}

static Dim add_multiple(Graph *graph, Dim a, Dim b, int64_t times) {
    Polynomial sum;
    polynomial_of(graph, a, &sum);
    accumulate(graph, &sum, b, (Term){.coefficient = times});
    return polynomial_intern(graph, &sum);
}

Dim dim_add(Graph *graph, Dim a, Dim b) {
    return add_multiple(graph, a, b, 1);
}

Dim dim_sub(Graph *graph, Dim a, Dim b) {
    return add_multiple(graph, a, b, -1);
}

Dim dim_mul(Graph *graph, Dim a, Dim b) {
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    Polynomial product, terms;
    product.count = 0;
    polynomial_of(graph, b, &terms);
    for (size_t i = 0; i < terms.count; i++)
        accumulate(graph, &product, a, terms.terms[i]);
    return polynomial_intern(graph, &product);
}

static bool divide_terms(const Term *dividend, const Term *divisor, Term *quotient) {
    if (dividend->coefficient == INT64_MIN || dividend->coefficient % divisor->coefficient)
        return false;
    *quotient = (Term){.coefficient = dividend->coefficient / divisor->coefficient};
    size_t matched = 0, kept = 0;
    for (size_t i = 0; i < MAX_FACTORS && dividend->factors[i]; i++) {
        if (dividend->factors[i] == divisor->factors[matched])
            matched++;
        else
            quotient->factors[kept++] = dividend->factors[i];
    }
    return matched == MAX_FACTORS || !divisor->factors[matched];
}

// Long division.
bool dim_divides(Graph *graph, Dim b, Dim a, Dim *quotient) {
    Polynomial rest, divisor, result;
    polynomial_of(graph, a, &rest);
    polynomial_of(graph, b, &divisor);
    result.count = 0;
    while (rest.count > 0) {
        Term term;
        if (divisor.count == 0 || result.count == MAX_TERMS / 2 ||
            !divide_terms(&rest.terms[0], &divisor.terms[0], &term))
            return false;
        polynomial_add_product(graph, &result, &term, &(Term){.coefficient = 1});
        term.coefficient = -term.coefficient;
        accumulate(graph, &rest, b, term);
    }
    *quotient = polynomial_intern(graph, &result);
    return true;
}

// Takes all multiples of the divisor out, so that equal quotients get equal formulas.
static Dim divide_by_number(Graph *graph, Dim a, int64_t divisor) {
    Polynomial terms, whole, rest;
    polynomial_of(graph, a, &terms);
    whole.count = rest.count = 0;
    for (size_t i = 0; i < terms.count; i++) {
        Term term = terms.terms[i];
        int64_t coefficient = term.coefficient, remainder = coefficient % divisor;
        if (term.factors[0] && remainder) {
            rest.terms[rest.count++] = term;
            continue;
        }
        term.coefficient = coefficient / divisor - (remainder < 0);
        polynomial_add_product(graph, &whole, &term, &(Term){.coefficient = 1});
        if (remainder && rest.count > 0)
            rest.terms[rest.count++] = (Term){.coefficient = remainder + (remainder < 0) * divisor};
    }
    Dim quotient = polynomial_intern(graph, &whole);
    if (rest.count == 0)
        return quotient;
    Dim fraction =
        formula_intern(graph, FORMULA_QUOTIENT, polynomial_intern(graph, &rest), divisor);
    return dim_add(graph, quotient, fraction);
}

Dim dim_div(Graph *graph, Dim a, Dim b) {
    Dim quotient;
    if (b == 0)
        graph_refuse(graph, ERROR_INVALID_VALUE, "a size is divided by 0");
    if (dim_is_fixed(b) && b < 0)
        return divide_by_number(graph, dim_sub(graph, 0, a), dim_sub(graph, 0, b));
    if (dim_is_fixed(b))
        return divide_by_number(graph, a, b);
    return dim_divides(graph, b, a, &quotient) ? quotient
                                               : formula_intern(graph, FORMULA_QUOTIENT, a, b);
}

static bool is_kind(const Graph *graph, Dim dim, FormulaKind kind) {
    return !dim_is_fixed(dim) && formula_of(graph, dim)->kind == kind;
}

static bool bounds_show(Graph *graph, Dim a, Dim b, bool filled) {
    if (dim_is_fixed(a) && dim_is_fixed(b))
        return a <= b;
    Bounds of_b = dim_bounds(graph, b);
    if (dim_bounds(graph, a).high <= (filled ? of_b.low_if_filled : of_b.low))
        return true;
    if (dim_is_fixed(a) || dim_is_fixed(b))
        return false;
    Polynomial difference;
    polynomial_of(graph, b, &difference);
    accumulate(graph, &difference, a, (Term){.coefficient = -1});
    Bounds bounds = polynomial_bounds(graph, &difference);
    return (filled ? bounds.low_if_filled : bounds.low) >= 0;
}

static bool proves(Graph *graph, Dim a, Dim b, bool filled, int depth) {
    if (a == b || bounds_show(graph, a, b, filled))
        return true;
    for (int side = 0; side < 2 && depth > 0; side++) {
        Dim split = side ? b : a;
        if (!is_kind(graph, split, FORMULA_MIN) && !is_kind(graph, split, FORMULA_MAX))
            continue;
        const Formula *formula = formula_of(graph, split);
        bool left =
            proves(graph, side ? a : formula->left, side ? formula->left : b, filled, depth - 1);
        bool right =
            proves(graph, side ? a : formula->right, side ? formula->right : b, filled, depth - 1);
        bool one_suffices = formula->kind == (side ? FORMULA_MAX : FORMULA_MIN);
        if (one_suffices ? left || right : left && right)
            return true;
    }
    return false;
}

bool dim_is_at_most(Graph *graph, Dim a, Dim b) {
    if (proves(graph, a, b, false, PROOF_DEPTH))
        return true;
    if (!proves(graph, a, b, true, PROOF_DEPTH))
        return false;
    for (int side = 0; side < 2; side++)
        if (!dim_is_fixed(side ? b : a))
            graph->formulas->filled_symbols |= formula_of(graph, side ? b : a)->symbols;
    return true;
}

static Dim pick(Graph *graph, FormulaKind kind, Dim a, Dim b) {
    // A proof that holds for empty axes too comes first.
    bool b_is_least = proves(graph, b, a, false, PROOF_DEPTH);
    if (!b_is_least && dim_is_at_most(graph, a, b))
        return kind == FORMULA_MIN ? a : b;
    if (b_is_least || dim_is_at_most(graph, b, a))
        return kind == FORMULA_MIN ? b : a;
    return formula_intern(graph, kind, a, b);
}

Dim dim_min(Graph *graph, Dim a, Dim b) {
    return pick(graph, FORMULA_MIN, a, b);
}

Dim dim_max(Graph *graph, Dim a, Dim b) {
    return pick(graph, FORMULA_MAX, a, b);
}

static void require(Graph *graph, Requirement wanted) {
    wanted.origin = graph->builder->origin;
    if (dim_is_fixed(wanted.left) && dim_is_fixed(wanted.right)) {
        Error error;
        requirement_fail(&wanted, dim_text(graph, wanted.left).text,
                         dim_text(graph, wanted.right).text, &error);
        graph_stop(graph, &error);
    }
    Formulas *formulas = graph->formulas;
    Requirement *requirement = graph_alloc(graph, 1, sizeof *requirement);
    *requirement = wanted;
    *formulas->last_requirement = requirement;
    formulas->last_requirement = &requirement->next;
}

Dim dim_require_equal(Graph *graph, Dim a, Dim b, const char *what) {
    if (a != b)
        require(graph, (Requirement){REQUIRE_EQUAL, a, b, .what = what});
    if (dim_is_fixed(a) || dim_is_fixed(b))
        return dim_is_fixed(a) ? a : b;
    return a < b ? a : b;
}

void dim_require_at_most(Graph *graph, Dim a, Dim b, const char *what) {
    if (!proves(graph, a, b, false, PROOF_DEPTH))
        require(graph, (Requirement){REQUIRE_AT_MOST, a, b, .what = what});
}

static bool was_broadcast_with(const Graph *graph, Dim whole, Dim part, int depth) {
    if (whole == part || depth == 0 || !is_kind(graph, whole, FORMULA_BROADCAST))
        return whole == part;
    const Formula *formula = formula_of(graph, whole);
    return was_broadcast_with(graph, formula->left, part, depth - 1) ||
           was_broadcast_with(graph, formula->right, part, depth - 1);
}

Dim dim_broadcast(Graph *graph, Dim a, Dim b) {
    if (b == 1 || was_broadcast_with(graph, a, b, PROOF_DEPTH))
        return a;
    if (a == 1 || was_broadcast_with(graph, b, a, PROOF_DEPTH))
        return b;
    require(graph, (Requirement){REQUIRE_BROADCAST, a, b, .what = "the sizes"});
    if (dim_is_fixed(a) || dim_is_fixed(b))
        return dim_is_fixed(a) ? a : b;
    // As when a table of positions was cut to the length of the input.
    if (dim_is_at_most(graph, a, b) && dim_is_at_most(graph, 1, a))
        return b;
    if (dim_is_at_most(graph, b, a) && dim_is_at_most(graph, 1, b))
        return a;
    return formula_intern(graph, FORMULA_BROADCAST, a, b);
}

Dims dims_broadcast(Graph *graph, const Dims *a, const Dims *b) {
    const Dims *shorter = a->rank < b->rank ? a : b;
    Dims joined = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        Dim *dim = &joined.at[joined.rank - shorter->rank + axis], other = shorter->at[axis];
        if (dim_is_fixed(*dim) && dim_is_fixed(other) && *dim != other && *dim != 1 && other != 1)
            graph_refuse(graph, ERROR_SHAPE_MISMATCH, "the shapes %s and %s do not broadcast",
                         dims_text(graph, a).text, dims_text(graph, b).text);
        *dim = dim_broadcast(graph, *dim, other);
    }
    return joined;
}

Dim dims_product(Graph *graph, const Dims *dims, int first, int end) {
    Dim product = 1;
    for (int axis = first; axis < end; axis++)
        product = dim_mul(graph, product, dims->at[axis]);
    return product;
}

Dim dims_count(Graph *graph, const Dims *dims) {
    return dims_product(graph, dims, 0, dims->rank);
}

bool dims_equal(const Dims *a, const Dims *b) {
    return a->rank == b->rank && memcmp(a->at, b->at, (size_t)a->rank * sizeof(Dim)) == 0;
}

bool dims_are_fixed(const Dims *dims) {
    for (int axis = 0; axis < dims->rank; axis++)
        if (!dim_is_fixed(dims->at[axis]))
            return false;
    return true;
}

Dims dims_of_shape(const Shape *shape) {
    Dims dims = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        dims.at[axis] = (Dim)shape->dims[axis];
    return dims;
}
