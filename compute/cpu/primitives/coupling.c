// Couples pairwise probabilities by the second method of Wu, Lin and Weng (2004).
//
// With r[i][j] the probability of i against j, it finds the p that sums to 1 and makes the sum of
// (r[j][i] p[i] - r[i][j] p[j])^2 least. That sum is a quadratic form, and is least where all
// entries of form * p are equal.
#include "compute/graph/coupling.h"

#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/primitives/head.h"

enum { TASK_ENTRIES = 1 << 13 };

_Static_assert(sizeof(double) * MAX_COUPLED_CLASSES * MAX_COUPLED_CLASSES <= SUMS_BYTES,
               "the form must fit");

typedef struct {
    const Head *head;
    size_t classes, rows, task_rows;
} Coupling;
HEAD_HOLDS(Coupling);

static void make_form(const double *pairs, size_t classes, double (*form)[classes]) {
    memset(form, 0, classes * sizeof *form);
    for (size_t i = 0; i < classes; i++)
        for (size_t j = i + 1; j < classes; j++) {
            double wins = *pairs++, loses = 1 - wins;
            form[i][i] += loses * loses;
            form[j][j] += wins * wins;
            form[i][j] = form[j][i] = -wins * loses;
        }
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

// `slopes` is form * p throughout, and `level` what all of them are to be.
static void solve(size_t classes, double (*form)[classes], double *p) {
    double slopes[MAX_COUPLED_CLASSES];
    for (size_t i = 0; i < classes; i++)
        p[i] = 1 / (double)classes;
    for (size_t i = 0; i < classes; i++)
        slopes[i] = dot(form[i], p, classes);
    double level = dot(p, slopes, classes);
    for (int sweep = 0; sweep < COUPLING_SWEEPS; sweep++) {
        bool is_level = true;
        for (size_t i = 0; i < classes; i++)
            is_level &= fabs(slopes[i] - level) < COUPLING_TOLERANCE / (double)classes;
        if (is_level)
            return;
        for (size_t i = 0; i < classes; i++) {
            double gain = (level - slopes[i]) / form[i][i], shrink = 1 / (1 + gain);
            p[i] += gain;
            for (size_t j = 0; j < classes; j++) {
                p[j] *= shrink;
                slopes[j] = (slopes[j] + gain * form[i][j]) * shrink;
            }
            level = dot(p, slopes, classes);
        }
        if (isnan(level))
            return;
    }
}

static void couple_rows(void *context, size_t task, Scratch *scratch) {
    const Coupling *all = context;
    const Tensor *pairs = all->head->inputs[0];
    size_t classes = all->classes, end = size_min(all->rows, (task + 1) * all->task_rows);
    double(*form)[classes] = (void *)scratch->sums, *p = (double *)scratch->source.bytes;
    for (size_t row = task * all->task_rows; row < end; row++) {
        make_form((const double *)pairs->data + row * pairs->shape.dims[1], classes, form);
        solve(classes, form, p);
        epilogue_apply(all->head->epilogue, row * classes, classes, DTYPE_FP64, p, scratch);
    }
}

Work coupling_work(Head *head) {
    if (head->turn)
        return NO_WORK;
    Coupling *all = head->state;
    size_t rows = head->inputs[0]->shape.dims[0], classes = head->node->outputs[0]->dims.at[1];
    *all = (Coupling){head, classes, rows, ceil_div(TASK_ENTRIES, classes * classes)};
    return (Work){couple_rows, all, .count = ceil_div(rows, all->task_rows),
                  .task_us =
                      (double)(size_min(rows, all->task_rows) * classes) * head->node->value_us};
}
