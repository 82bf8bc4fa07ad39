// Inputs are copied end to end, and each member gets its part of the outputs.
#include "compute/run/merge.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/run/likeness.h"
#include "compute/run/measure.h"

// A larger job fills the device alone, and copying it would cost more than its launches.
enum { MAX_MEMBER_BYTES = 1 << 20 };
enum { MAX_PADDED_ROWS = 2048, MAX_PADDED_BYTES = 256 << 10, TOKEN_STEP = 16 };

typedef struct {
    Job *job; // NULL once it has left
    size_t rows, sequences;
} Member;

struct Merger {
    Job job;
    Merger *next;
    size_t rows, sequences; // with the padding
    Member padding;
    size_t count, left;
    Member members[];
};

static bool is_small(const Job *job) {
    return !job->only_packs && !job->profiles && job->cost.final_bytes <= MAX_MEMBER_BYTES;
}

void job_prepare_to_merge(Job *job) {
    if (is_small(job) && job->plan->graph->input_count == 0)
        job->likeness = likeness_create(job->plan);
}

static Tensor *input_of(const Job *job, size_t index) {
    return job->likeness ? job->likeness->input : job->inputs[index];
}

// A place or an offset beyond a job's own rows would reach into those of another.
static bool sequences_are_sound(const Job *job, int64_t rows) {
    const Graph *graph = job->plan->graph;
    const Tensor *offsets = job->inputs[graph->offsets->input - 1];
    const Tensor *places = job->inputs[graph->places->input - 1];
    const int64_t *starts = offsets->data, *picked = places->data;
    size_t count = places->shape.dims[0];
    bool sound = offsets->shape.dims[0] == count + 1 && starts[0] == 0 && starts[count] == rows;
    for (size_t i = 0; sound && i < count; i++)
        sound = picked[i] >= 0 && picked[i] < rows && starts[i] <= starts[i + 1];
    return sound;
}

static bool can_merge(const Job *job) {
    if (!job->likeness && !(is_small(job) && job->plan->graph->keeps_rows_apart))
        return false;
    const Tensor *first = input_of(job, 0);
    return !first->stored && first->shape.dims[0] > 0 &&
           (job->likeness || !job->plan->graph->offsets ||
            sequences_are_sound(job, (int64_t)first->shape.dims[0]));
}

static bool are_alike(const Job *a, const Job *b) {
    if (a->precision != b->precision)
        return false;
    if (a->likeness || b->likeness)
        return a->likeness && b->likeness && likeness_equal(a->likeness, b->likeness);
    bool alike = a->plan == b->plan;
    for (size_t i = 0; alike && i < a->plan->graph->input_count; i++) {
        Shape shape = a->inputs[i]->shape;
        shape.dims[0] = b->inputs[i]->shape.dims[0];
        alike = shape_equal(&shape, &b->inputs[i]->shape);
    }
    return alike;
}

static Member member_of(Job *job) {
    const Value *places = job->likeness ? NULL : job->plan->graph->places;
    return (Member){job, input_of(job, 0)->shape.dims[0],
                    places ? job->inputs[places->input - 1]->shape.dims[0] : 0};
}

// Eight sizes to each doubling, so at most an eighth is wasted.
static size_t bucket_of(size_t rows, size_t least_step) {
    size_t step = least_step;
    while (16 * step <= rows)
        step *= 2;
    return round_up(rows, step);
}

static void choose_padding(Merger *merger) {
    const Job *lead = merger->members[0].job;
    size_t bytes = 0;
    for (size_t i = 0; i < merger->count; i++)
        bytes += merger->members[i].job->cost.inline_bytes;
    if (lead->likeness || !lead->cost.weights || merger->rows > MAX_PADDED_ROWS ||
        bytes > MAX_PADDED_BYTES)
        return;
    bool has_sequences = lead->plan->graph->offsets;
    size_t rows = bucket_of(merger->rows, has_sequences ? TOKEN_STEP : 1);
    size_t sequences = has_sequences ? 2 : 0; // the rows that are added need one of their own
    while (has_sequences && sequences <= merger->sequences)
        sequences *= 2;
    merger->padding = (Member){NULL, rows - merger->rows, sequences - merger->sequences};
    merger->rows = rows;
    merger->sequences = sequences;
}

static bool goes_by_sequences(const Graph *graph, const Value *port) {
    return graph->offsets && port->dims.at[0] != graph->inputs[0].value->dims.at[0];
}

// The padding's rows are shared evenly among its sequences.
static void join_offsets(const Merger *merger, size_t index, int64_t *offsets) {
    int64_t first = *offsets++ = 0;
    for (const Member *member = merger->members; member < merger->members + merger->count;
         first += (int64_t)member++->rows)
        for (size_t i = 1; i <= member->sequences; i++)
            *offsets++ = first + ((const int64_t *)member->job->inputs[index]->data)[i];
    for (size_t i = 1; i <= merger->padding.sequences; i++)
        *offsets++ = first + (int64_t)(merger->padding.rows * i / merger->padding.sequences);
}

static void join_rows(const Merger *merger, size_t index, bool are_places, Tensor *joined) {
    char *at = joined->data;
    int64_t first = 0;
    for (const Member *member = merger->members; member < merger->members + merger->count;
         first += (int64_t)member++->rows) {
        const Tensor *own = input_of(member->job, index);
        size_t bytes = tensor_bytes(own);
        if (bytes)
            memcpy(at, own->data, bytes);
        for (size_t i = 0; are_places && i < member->sequences; i++)
            ((int64_t *)at)[i] += first;
        at += bytes;
    }
    memset(at, 0, tensor_bytes(joined) - (size_t)(at - (char *)joined->data));
}

static bool join_input(Merger *merger, size_t index, Error *error) {
    const Graph *graph = merger->job.plan->graph;
    const Value *port = graph->inputs[index].value;
    Shape shape = input_of(merger->members[0].job, index)->shape;
    shape.dims[0] = goes_by_sequences(graph, port) ? merger->sequences + (port == graph->offsets)
                                                   : merger->rows;
    Tensor *joined = merger->job.inputs[index] = tensor_create(port->dtype, &shape, error);
    if (joined && port == graph->offsets)
        join_offsets(merger, index, joined->data);
    else if (joined)
        join_rows(merger, index, port == graph->places, joined);
    return joined;
}

static bool start_job(Merger *merger) {
    const Job *lead = merger->members[0].job;
    Job *job = &merger->job;
    Error ignored;
    Plan *plan = lead->likeness ? plan_with_rows(lead->plan, merger->rows, &ignored)
                                : plan_retain(lead->plan);
    bool started = plan && job_start(job, plan, &ignored);
    plan_release(plan);
    for (size_t i = 0; started && i < job->plan->graph->input_count; i++)
        started = join_input(merger, i, &ignored);
    if (!started || !job_bind_inputs(job, &ignored) || !job_measure(job, SIZE_MAX, &ignored))
        return false;
    job->precision = lead->precision;
    job->device = lead->device;
    job->merged_in = merger->count - 1;
    job_lay_out(job, true);
    return true;
}

// NULL if there is nothing to gain, or the jobs cannot be one after all.
static Merger *merge(Job *const *jobs, size_t count) {
    Merger *merger = memory_alloc(sizeof *merger + count * sizeof(Member));
    if (!merger)
        return NULL;
    *merger = (Merger){.count = count, .left = count};
    for (size_t i = 0; i < count; i++) {
        merger->members[i] = member_of(jobs[i]);
        merger->rows += merger->members[i].rows;
        merger->sequences += merger->members[i].sequences;
    }
    choose_padding(merger);
    if ((count > 1 || merger->padding.rows || merger->padding.sequences) && start_job(merger))
        return merger;
    mergers_destroy(merger);
    return NULL;
}

// Moves those that can merge with the first right behind it, and returns how many these all are.
static size_t gather_alike(Job **jobs, size_t count) {
    size_t gathered = 1;
    for (size_t i = 1; i < count; i++) {
        Job *job = jobs[i];
        if (!are_alike(jobs[0], job) || !can_merge(job))
            continue;
        jobs[i] = jobs[gathered];
        jobs[gathered++] = job;
    }
    return gathered;
}

Merger *mergers_create(Job **jobs, size_t *count) {
    Merger *mergers = NULL;
    size_t kept = 0;
    for (size_t first = 0, alike; first < *count; first += alike) {
        bool merges = can_merge(jobs[first]);
        alike = merges ? gather_alike(jobs + first, *count - first) : 1;
        Merger *merger = merges ? merge(jobs + first, alike) : NULL;
        if (merger) {
            merger->next = mergers;
            mergers = merger;
            jobs[kept++] = &merger->job;
        } else {
            memmove(jobs + kept, jobs + first, alike * sizeof(Job *));
            kept += alike;
        }
    }
    *count = kept;
    return mergers;
}

static void split_output(const Merger *merger, size_t index) {
    const Graph *graph = merger->job.plan->graph;
    const Tensor *whole = merger->job.outputs[index];
    bool by_sequences = goes_by_sequences(graph, graph->outputs[index].value);
    size_t units = by_sequences ? merger->sequences : merger->rows;
    size_t unit_bytes = tensor_bytes(whole) / units, unit_entries = whole->shape.dims[0] / units;
    const char *at = whole->data;
    for (const Member *member = merger->members; member < merger->members + merger->count;
         member++) {
        Job *job = member->job;
        size_t own = by_sequences ? member->sequences : member->rows;
        Shape shape = whole->shape;
        shape.dims[0] = own * unit_entries;
        if (job && (job->outputs[index] = tensor_create(whole->dtype, &shape, &job->error)))
            memcpy(job->outputs[index]->data, at, own * unit_bytes);
        at += own * unit_bytes;
    }
}

static void hand_out(Merger *merger) {
    const Job *merged = &merger->job;
    for (size_t i = 0; i < merged->plan->graph->output_count; i++)
        split_output(merger, i);
    for (Member *member = merger->members; member < merger->members + merger->count; member++) {
        Job *job = member->job;
        if (!job)
            continue;
        memcpy(job->kernel, merged->kernel, sizeof job->kernel);
        job->batch_requests = merged->batch_requests;
        job->batch_rows =
            merged->batch_rows - merged->batch_rows / merger->rows * merger->padding.rows;
        job->finished = true;
        member->job = NULL;
    }
    merger->left = 0;
}

void mergers_hand_out(Merger *mergers) {
    for (Merger *merger = mergers; merger; merger = merger->next)
        if (merger->left > 0 && merger->job.finished && !merger->job.error.code)
            hand_out(merger);
}

size_t mergers_take_members(Merger *mergers, Job **members) {
    size_t count = 0;
    for (Merger *merger = mergers; merger; merger = merger->next)
        for (Member *member = merger->members; merger->left > 0; member++)
            if (member->job) {
                members[count++] = member->job;
                member->job = NULL;
                merger->left--;
            }
    return count;
}

Job *mergers_drop(Merger *mergers, const Job *member) {
    for (Merger *merger = mergers; merger; merger = merger->next)
        for (size_t i = 0; i < merger->count; i++)
            if (merger->members[i].job == member) {
                merger->members[i].job = NULL;
                return --merger->left == 0 ? &merger->job : NULL;
            }
    return NULL;
}

void mergers_destroy(Merger *mergers) {
    for (Merger *merger = mergers, *next; merger; merger = next) {
        next = merger->next;
        job_clear(&merger->job);
        memory_free(merger);
    }
}
