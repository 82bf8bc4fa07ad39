// A job's block of memory holds its arena, then its verdict, and then its inputs if they are small.
// Those two go in one copy.
#include "compute/gpu/trip.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/gpu/forests.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/mirror.h"
#include "compute/gpu/repertoire.h"
#include "compute/run/run.h"

enum { ALIGNMENT = 256, MAX_RECORDED_STAGES = 2048, MAX_ATTENDED_ROWS = INT32_MAX / 2 };

typedef struct {
    char *parcel;        // the verdict and the small inputs
    size_t parcel_bytes; // 0 if neither is needed
    bool sends_inputs, checks, has_forests;
    Tensor **inputs;          // the trip's own, which lie in the parcel or have mirrors
    Performance *performance; // while it holds the theatre
    bool is_in_theatre, is_recording;

    // How far the transfers have got.
    const Value *next_constant;
    bool is_returning;
    size_t next_slot, queued_bytes;
    GpuVerdict verdict;
} Trip;

GpuVerdict *trip_verdict(const void *trip) {
    return (GpuVerdict *)((const Trip *)trip)->parcel;
}

// Opening

static size_t size_at(const Job *job, const Value *value, int axis) {
    return (size_t)dim_in(job->sizes, value->dims.at[axis]);
}

static const Tensor *given(const Job *job, const Value *root) {
    return root->constant ? root->constant : job->inputs[root->input - 1];
}

static bool check_attention(const Job *job, const Node *node, Error *error) {
    const Value *offsets = node->inputs[ATTENTION_OFFSETS], *q = node->inputs[ATTENTION_Q];
    size_t rows = size_at(job, q, 2), longest;
    if (size_max(size_mul(size_mul(size_at(job, q, 0), size_at(job, q, 1)), rows),
                 size_at(job, node->inputs[ATTENTION_K], 2)) > MAX_ATTENDED_ROWS)
        return origin_fail(node->origin, error, ERROR_TOO_LARGE,
                           "attention on a GPU takes at most %d queries, and as many keys",
                           MAX_ATTENDED_ROWS);
    if (!offsets)
        return true;
    if (!offsets_check(node, given(job, offsets), rows, &longest, error))
        return false;
    for (size_t i = ATTENTION_RULES; i < node->input_count; i++) {
        const Value *operand = node->inputs[i];
        size_t reach =
            operand ? size_min(size_at(job, operand, 2), size_at(job, operand, 3)) : longest;
        if (reach < longest)
            return reach_refuse(node, longest, reach, error);
    }
    return true;
}

// Checks what the kernels take on trust, and notes what the job will need.
static bool survey(const Job *job, Trip *trip, Error *error) {
    for (const Node *node = job->plan->graph->nodes; node; node = node->next) {
        size_t longest;
        Primitive primitive = node->primitive;
        trip->checks |= primitive == PRIMITIVE_GATHER || primitive == PRIMITIVE_SCATTER ||
                        primitive == PRIMITIVE_FIT_SCALES;
        trip->has_forests |= primitive == PRIMITIVE_TREES;
        if (primitive == PRIMITIVE_ATTENTION && !check_attention(job, node, error))
            return false;
        if (primitive == PRIMITIVE_REDUCE && node->inputs[1] &&
            !offsets_check(node, given(job, node->inputs[1]), size_at(job, node->inputs[0], 0),
                           &longest, error))
            return false;
    }
    return true;
}

static void measure_parcel(const Job *job, Trip *trip) {
    size_t bytes = ALIGNMENT, count = job->plan->graph->input_count;
    for (size_t i = 0; i < count; i++)
        bytes += round_up(tensor_bytes(job->inputs[i]), ALIGNMENT);
    trip->sends_inputs = count > 0 && bytes <= MAX_SENT_BYTES;
    trip->parcel_bytes = trip->sends_inputs ? bytes : trip->checks ? sizeof(GpuVerdict) : 0;
}

static size_t arena_bytes(const Job *job) {
    return job->slot_offsets[job->plan->slot_count];
}

static size_t block_bytes(const Job *job, const Trip *trip) {
    return round_up(size_add(arena_bytes(job), trip->parcel_bytes), ALIGNMENT);
}

// A list of steps has a plan for one job only, and stored tensors that may move as they grow.
static bool can_be_recorded(const Job *job, const Trip *trip) {
    const Plan *plan = job->plan;
    return gpu->begin_recording && trip->sends_inputs &&
           plan->graph->rewriting != REWRITE_BY_FUSING && !job->profiles && plan->stage_count > 1 &&
           plan->stage_count <= MAX_RECORDED_STAGES && block_bytes(job, trip) <= THEATRE_BYTES;
}

static bool open_trip(Run *run, Error *error) {
    const Job *job = run->job;
    Trip *trip = run->trip;
    Operands *operands = &run->operands;
    operands->locate = mirror_data;
    operands->half = precision_half(job->precision);
    trip->next_constant = job->plan->graph->constants;
    if (job->only_packs)
        return true;
    if (!survey(job, trip, error))
        return false;
    measure_parcel(job, trip);
    Performance *known = can_be_recorded(job, trip) ? repertoire_find(job) : NULL;
    if (known && !known->cannot_record && (operands->arena = theatre_take())) {
        trip->performance = known;
        trip->is_in_theatre = true;
        trip->next_constant = NULL;
    } else if (!(operands->arena = gpu->alloc(block_bytes(job, trip)))) {
        return gpu_explain_shortage(error);
    }
    trip->parcel = operands->arena + arena_bytes(job);
    return true;
}

// The way there

// The parcel's inputs describe their places in it. Any other gets a tensor of its own, since the
// mirror of a stored one may move while a view of it is being read.
static bool copy_input(const Job *job, Trip *trip, size_t index, char *parcel, size_t *at) {
    Tensor *input = job->inputs[index], **own = &trip->inputs[index];
    Error ignored;
    if (!trip->sends_inputs)
        return (*own = tensor_reshape(input, &input->shape, &ignored));
    if (!(*own =
              tensor_wrap(input->dtype, &input->shape, trip->parcel + *at, NULL, NULL, &ignored)))
        return false;
    (*own)->on_device = true;
    if (tensor_bytes(input))
        memcpy(parcel + *at, input->data, tensor_bytes(input));
    *at += round_up(tensor_bytes(input), ALIGNMENT);
    return true;
}

static bool send_parcel(Run *run, Trip *trip) {
    size_t count = run->job->plan->graph->input_count, at = ALIGNMENT;
    run->operands.inputs = trip->inputs = memory_alloc_zeroed(count * sizeof(Tensor *));
    char *parcel = trip->inputs ? memory_alloc_zeroed(trip->parcel_bytes) : NULL;
    bool is_packed = parcel;
    for (size_t i = 0; is_packed && i < count; i++)
        is_packed = copy_input(run->job, trip, i, parcel, &at);
    if (is_packed)
        gpu->send(trip->parcel, parcel, trip->parcel_bytes);
    memory_free(parcel);
    return is_packed && !gpu->has_fault();
}

static Transfer upload_mirrors(const Job *job, Trip *trip) {
    const Graph *graph = job->plan->graph;
    Transfer state = TRANSFER_DONE;
    while (trip->next_constant && state == TRANSFER_DONE)
        if ((state = mirror_upload(trip->next_constant->constant)) == TRANSFER_DONE)
            trip->next_constant = trip->next_constant->next_constant;
    size_t mirrored = trip->inputs && !trip->sends_inputs ? graph->input_count : 0;
    for (size_t i = 0; i < mirrored && state == TRANSFER_DONE; i++)
        state = mirror_upload(trip->inputs[i]);
    for (const Node *node = trip->has_forests ? graph->nodes : NULL; node && state == TRANSFER_DONE;
         node = node->next)
        if (node->primitive == PRIMITIVE_TREES)
            state = forest_upload(job->plan, node->table);
    return state;
}

static void replay(Run *run, const Performance *performance) {
    gpu->replay(performance->recording);
    gpu_note_work(performance->microseconds);
    memcpy(run->job->kernel, performance->kernel, sizeof performance->kernel);
    run->job->batch_rows = performance->batch_rows;
    run->stage = run->job->plan->stage_count;
}

static Transfer upload(Run *run) {
    Job *job = run->job;
    Trip *trip = run->trip;
    gpu_host = run->backend->host;
    bool is_sent = trip->inputs || job->only_packs || send_parcel(run, trip);
    Transfer state = is_sent ? upload_mirrors(job, trip) : TRANSFER_FAILED;
    const Performance *performance = trip->performance;
    bool plays = state == TRANSFER_DONE && performance && !performance->cannot_record;
    if (plays && gpu_is_backlogged())
        state = gpu->has_fault() ? TRANSFER_FAILED : TRANSFER_UNDER_WAY;
    else if (plays && performance->recording)
        replay(run, performance);
    else if ((trip->is_recording = plays))
        gpu_begin_recording(run->operands.arena + block_bytes(job, trip),
                            THEATRE_BYTES - block_bytes(job, trip));
    if (state == TRANSFER_FAILED)
        gpu_explain_shortage(&job->error);
    return state;
}

// The way back

// False if it has failed, as for want of scratch memory. The job then runs in the usual way.
static bool keep_recording(Run *run, Trip *trip) {
    Performance *performance = trip->performance;
    Error ignored;
    trip->is_recording = false;
    performance->recording = gpu_end_recording(&performance->microseconds);
    performance->cannot_record = gpu_take_fault(&ignored);
    if (performance->cannot_record) {
        run->stage = 0;
        run->has_multiplied = false;
        run->phase = RUN_UPLOADING;
        return false;
    }
    memcpy(performance->kernel, run->job->kernel, sizeof performance->kernel);
    performance->batch_rows = run->job->batch_rows;
    replay(run, performance);
    return true;
}

static bool create_outputs(Run *run) {
    const Graph *graph = run->job->plan->graph;
    for (size_t i = 0; i < graph->output_count; i++) {
        Value *roots[MAX_VALUE_ROOTS];
        for (size_t count = value_roots(graph->outputs[i].value, roots); count > 0; count--)
            if (!operands_create_output(&run->operands, roots[count - 1], &run->job->error))
                return false;
    }
    return true;
}

// The verdict comes after the output slots. False while some are still to be queued.
static bool queue_downloads(const Run *run, Trip *trip) {
    const Job *job = run->job;
    size_t slots = job->plan->output_slots;
    for (; trip->next_slot < slots + trip->checks; trip->next_slot++, trip->queued_bytes = 0) {
        const Tensor *output =
            trip->next_slot < slots ? run->operands.output_slots[trip->next_slot] : NULL;
        char *to = output ? output->data : (void *)&trip->verdict;
        const char *from =
            output ? run->operands.arena + job->slot_offsets[trip->next_slot] : trip->parcel;
        size_t done = trip->queued_bytes,
               bytes = output ? tensor_bytes(output) : sizeof(GpuVerdict);
        if (done < bytes)
            trip->queued_bytes += gpu->download(trip, to + done, from + done, bytes - done);
        if (trip->queued_bytes < bytes)
            return false;
    }
    return true;
}

// Always false.
static bool pass_sentence(Job *job, const GpuVerdict *verdict) {
    const Node *node = stage_head(&job->plan->stages[verdict->stage - 1]);
    if (node->primitive == PRIMITIVE_FIT_SCALES)
        return fit_scales_refuse(node, &job->error);
    Shape data = dims_in(job->sizes, &node->inputs[0]->dims);
    uint64_t index = verdict->index_halves[1] << 32 | (uint32_t)verdict->index_halves[0];
    return index_refuse(node, (int64_t)index,
                        node->primitive == PRIMITIVE_GATHER ? shape_columns(&data)
                                                            : shape_count(&data),
                        &job->error);
}

// The next job's work is queued behind this one's, so it need not wait for the results.
static void leave_theatre(Trip *trip) {
    if (!trip->performance)
        return;
    gpu->follow_downloads();
    theatre_leave();
    trip->performance = NULL;
}

static Transfer download(Run *run) {
    Job *job = run->job;
    Trip *trip = run->trip;
    gpu_host = run->backend->host;
    if (trip->is_recording && !keep_recording(run, trip))
        return TRANSFER_UNDER_WAY;
    if (!job->only_packs && !trip->is_returning && !(trip->is_returning = create_outputs(run)))
        return TRANSFER_FAILED;
    bool is_queued = job->only_packs || queue_downloads(run, trip);
    if (is_queued)
        leave_theatre(trip);
    bool has_arrived = is_queued && !gpu->is_downloading(trip);
    if (gpu_take_fault(&job->error))
        return TRANSFER_FAILED;
    if (!has_arrived)
        return TRANSFER_UNDER_WAY;
    if (trip->verdict.stage && !pass_sentence(job, &trip->verdict))
        return TRANSFER_FAILED;
    if (!trip->is_in_theatre && can_be_recorded(job, trip))
        repertoire_note(job);
    run->operands.inputs = job->inputs;
    return TRANSFER_DONE;
}

static void close_trip(Run *run) {
    Trip *trip = run->trip;
    if (trip->is_recording) {
        double unused;
        Error ignored;
        gpu->forget(gpu_end_recording(&unused));
        gpu_take_fault(&ignored);
    }
    gpu->cancel_downloads(trip);
    leave_theatre(trip);
    if (!trip->is_in_theatre)
        gpu->free(run->operands.arena);
    for (size_t i = 0; trip->inputs && i < run->job->plan->graph->input_count; i++)
        tensor_release(trip->inputs[i]);
    memory_free(trip->inputs);
}

const Trips GPU_TRIPS = {sizeof(Trip), open_trip, upload, download, close_trip};
