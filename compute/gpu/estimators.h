// One thread's part in the kernels for trees and for coupling. compute/cpu/primitives explains
// both.
#pragma once

#include "compute/gpu/primitives.h"
#include "compute/graph/activation.h"
#include "compute/graph/coupling.h"

ON_ANY_DEVICE const TreeNode *walk_to_leaf(const Forest *forest, size_t tree,
                                           const double *features) {
    const TreeNode *node = &forest->nodes[forest->roots[tree]];
    while (!node->is_leaf) {
        double feature = features[node->feature], threshold = node->threshold;
        int outcome = feature < threshold    ? IF_LESS
                      : feature > threshold  ? IF_GREATER
                      : feature == threshold ? IF_EQUAL
                                             : IF_NAN;
        node = &forest->nodes[node->next[(node->true_if & outcome) != 0]];
    }
    return node;
}

ON_ANY_DEVICE void walk_grove(const GpuTrees *all, size_t row, size_t grove) {
    const Forest *forest = &all->forest;
    double *scores = all->scores + (row * forest->grove_count + grove) * forest->target_count;
    for (size_t i = 0; i < forest->target_count; i++)
        scores[i] = all->identity;
    for (size_t tree = forest->grove_starts[grove]; tree < forest->grove_starts[grove + 1];
         tree++) {
        const TreeNode *leaf = walk_to_leaf(forest, tree, all->features + row * all->width);
        for (size_t i = 0; i < leaf->weights.count; i++) {
            LeafWeight weight = forest->weights[leaf->weights.first + i];
            double *score = &scores[weight.target];
            if (all->op == OP_ADD)
                *score += weight.value;
            else if (all->op == OP_MIN ? weight.value < *score : weight.value > *score)
                *score = weight.value;
        }
    }
}

// The probability of class i against class j.
ON_ANY_DEVICE double chance_of(const double *pairs, size_t classes, size_t i, size_t j) {
    size_t low = i < j ? i : j, high = i + j - low;
    double wins = pairs[low * (2 * classes - low - 1) / 2 + high - low - 1];
    return i < j ? wins : 1 - wins;
}

// A thread has no room for the quadratic form, so it makes each entry anew.
ON_ANY_DEVICE double form_at(const double *pairs, size_t classes, size_t i, size_t j) {
    if (i != j)
        return -chance_of(pairs, classes, i, j) * chance_of(pairs, classes, j, i);
    double sum = 0;
    for (size_t other = 0; other < classes; other++) {
        double loses = other == i ? 0 : chance_of(pairs, classes, other, i);
        sum += loses * loses;
    }
    return sum;
}

ON_ANY_DEVICE double level_of(const double *shares, const double *slopes, size_t classes) {
    double sum = 0;
    for (size_t i = 0; i < classes; i++)
        sum += shares[i] * slopes[i];
    return sum;
}

ON_ANY_DEVICE void couple_row(const GpuCoupling *all, size_t row) {
    size_t classes = all->classes;
    const double *pairs = all->pairs + row * (classes * (classes - 1) / 2);
    double *shares = all->shares + row * classes, *slopes = all->slopes + row * classes;
    for (size_t i = 0; i < classes; i++) {
        shares[i] = 1 / (double)classes;
        slopes[i] = 0;
        for (size_t j = 0; j < classes; j++)
            slopes[i] += form_at(pairs, classes, i, j) * shares[i];
    }
    double level = level_of(shares, slopes, classes);
    for (int sweep = 0; sweep < COUPLING_SWEEPS && !(sweep > 0 && isnan(level)); sweep++) {
        bool is_level = true;
        for (size_t i = 0; i < classes; i++)
            is_level &= fabs(slopes[i] - level) < COUPLING_TOLERANCE / (double)classes;
        if (is_level)
            return;
        for (size_t i = 0; i < classes; i++) {
            double gain = (level - slopes[i]) / form_at(pairs, classes, i, i);
            double shrink = 1 / (1 + gain);
            shares[i] += gain;
            for (size_t j = 0; j < classes; j++) {
                shares[j] *= shrink;
                slopes[j] = (slopes[j] + gain * form_at(pairs, classes, i, j)) * shrink;
            }
            level = level_of(shares, slopes, classes);
        }
    }
}
