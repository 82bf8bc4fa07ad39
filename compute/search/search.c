// A search's graph is one node. Here too is the order of hits, which every device must share.
#include "compute/search/search.h"

#include <math.h>

#include "compute/base/memory.h"
#include "compute/base/pace.h"
#include "compute/graph/build.h"

static const double SKETCH_BYTES_PER_US = 1e4;

static void build(Graph *graph, void *context) {
    const Search *search = context;
    Node *node = graph_new_node(graph, PRIMITIVE_SEARCH, (Value *[]){NULL}, 0);
    node->table = search;
    graph_new_output(graph, node, DTYPE_INT64, &(Dims){1, {(Dim)search->probe_count}});
    graph_output(graph, "found", graph_add(graph, node));
}

bool search_start_job(Job *job, const Search *search, Error *error) {
    GraphOptions options = {.rewriting = REWRITE_NOTHING, .single_use = true};
    Plan *plan = plan_create(graph_build(&options, build, (void *)search, error), error);
    bool started = plan && job_start(job, plan, error);
    job->device = DEVICE_CPU;
    plan_release(plan);
    return started;
}

// Masks are left out of it, so that searches of one set fall in one class of size, and can stack.
void search_measure(const Search *search, Cost *cost) {
    const VectorSet *set = search->set;
    double values = 0;
    for (size_t i = 0; i < set->view_count; i++)
        values += (double)(set->views[i].count * set->format.width * search->probe_count);
    cost->operations += 2 * values;
    cost->microseconds += values / SKETCH_BYTES_PER_US;
    cost->weights_dtype = set->format.dtype;
    cost->weights = &set->token;
    cost->rows = search->probe_count;
}

static bool is_worse(const VectorSet *set, Hit a, Hit b) {
    if (a.score != b.score)
        return (a.score < b.score) != (set->format.metric == METRIC_EUCLID);
    return row_key_compare(&set->views[a.view].block->keys[a.row],
                           &set->views[b.view].block->keys[b.row]) > 0;
}

static void replace_worst(Hit *heap, size_t count, const VectorSet *set, Hit hit) {
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(set, heap[child + 1], heap[child]);
        if (!is_worse(set, heap[child], hit))
            break;
        heap[at] = heap[child];
    }
    heap[at] = hit;
}

void probe_offer(Probe *probe, const VectorSet *set, Hit hit) {
    Hit *heap = probe->hits;
    if (probe->found < probe->wanted) {
        size_t at = probe->found++;
        for (; at > 0 && is_worse(set, hit, heap[(at - 1) / 2]); at = (at - 1) / 2)
            heap[at] = heap[(at - 1) / 2];
        heap[at] = hit;
    } else if (probe->wanted > 0 && is_worse(set, heap[0], hit)) {
        replace_worst(heap, probe->found, set, hit);
    }
}

void probe_sort(Probe *probe, const VectorSet *set) {
    for (size_t count = probe->found; count > 1; count--) {
        Hit worst = probe->hits[0];
        replace_worst(probe->hits, count - 1, set, probe->hits[count - 1]);
        probe->hits[count - 1] = worst;
    }
}

static const void *vector_of(const VectorSet *set, Hit hit) {
    return block_vector(set->views[hit.view].block, &set->format, hit.row);
}

typedef struct {
    Hit hit;
    double to_query, to_chosen; // its nearness to the one, and to the nearest of the others
} Candidate;

bool probe_diversify(Probe *probe, const VectorSet *set, size_t count, double diversity) {
    const VectorFormat *format = &set->format;
    size_t total = probe->found, best = 0;
    Candidate *all = memory_alloc(total * sizeof *all + format->width * sizeof(float));
    if (!all)
        return false;
    float *chosen = (float *)(all + total);
    for (size_t i = 0; i < total; i++) {
        Hit hit = probe->hits[i];
        all[i] =
            (Candidate){hit, vector_nearness(format, probe->query, vector_of(set, hit)), -INFINITY};
    }
    probe->found = size_min(count, total);
    bool wanted = true;
    for (size_t place = 0; place < probe->found && (wanted = pace()); place++) {
        probe->hits[place] = all[best].hit;
        all[best] = all[place];
        vector_widen(format, vector_of(set, probe->hits[place]), chosen);
        double highest = -INFINITY;
        for (size_t i = place + 1; i < total; i++) {
            Candidate *one = &all[i];
            one->to_chosen =
                fmax(one->to_chosen, vector_nearness(format, chosen, vector_of(set, one->hit)));
            double merit = (1 - diversity) * one->to_query - diversity * one->to_chosen;
            if (merit > highest) {
                highest = merit;
                best = i;
            }
        }
    }
    memory_free(all);
    return wanted;
}
