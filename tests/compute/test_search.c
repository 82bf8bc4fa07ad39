// Searches against a plain sort of every row's score, on vectors that strain the bound.
#include "tests/compute/engines.h"

#include <math.h>
#include <stdlib.h>

#include "compute/search/search.h"
#include "compute/tensor/number.h"

enum { VIEWS = 4, ROWS = 150, MAX_WIDTH = 131, PROBES = 11, MAX_HITS = VIEWS * ROWS };

typedef enum { PLAIN, CROWDED, REPEATED, SPIKED, ANY_SIZE, TINY, ALIGNED, KIND_COUNT } Kind;

static double draw(Random *random, Kind kind, double size, size_t column) {
    double unit = random_unit(random);
    switch (kind) {
    case CROWDED: return sin((double)column + 1) + unit * 1e-6;
    case REPEATED: return round(unit);
    case SPIKED: return column == 0 ? 1000 : unit;
    case ANY_SIZE: return unit * size;
    case TINY: return unit * 1e-22;
    // Every code rounds the same way, so the error lies along the query and the bound is tight.
    case ALIGNED: return column == 0 ? 63 : 1.49 + unit * 0.009;
    default: return unit;
    }
}

static void draw_vector(Random *random, Kind kind, const VectorFormat *format, void *vector) {
    double size = pow(10, random_unit(random) * (format->dtype == DTYPE_FP16 ? 4 : 16));
    for (size_t i = 0; i < format->width; i++)
        code_store(format->dtype, vector, i,
                   code_from_double(format->dtype, draw(random, kind, size, i)));
}

typedef struct {
    VectorSet set;
    VectorBlock blocks[VIEWS];
    BlockView views[VIEWS];
    float queries[PROBES][MAX_WIDTH];
    RowMask masks[PROBES][VIEWS];
    Hit hits[PROBES][MAX_HITS];
    Probe probes[PROBES];
} Scene;

// The second view has no block, and the others have dead rows.
static void fill_set(Scene *scene, Random *random, Kind kind) {
    const VectorFormat *format = &scene->set.format;
    for (size_t view = 0; view < VIEWS; view += 1 + (view == 0)) {
        ck_assert(block_init(&scene->blocks[view], format, ROWS));
        scene->views[view] = (BlockView){&scene->blocks[view], .count = ROWS - view};
        for (size_t row = 0; row < scene->views[view].count; row++) {
            float vector[MAX_WIDTH], scratch[MAX_WIDTH];
            draw_vector(random, kind, format, vector);
            block_write(&scene->blocks[view], format, row, &(RowKey){.low = random_bits(random)},
                        vector, scratch);
            if (random_below(random, 10) > 0)
                mask_add(&scene->views[view].live, row);
        }
    }
}

static Scene *make_scene(Random *random, Kind kind, VectorFormat format) {
    static const size_t WANTED[PROBES] = {1, 10, 10, 3, 0, MAX_HITS, 10, 50, 2, 10, 7};
    Scene *scene = calloc(1, sizeof *scene);
    scene->set = (VectorSet){format, scene->views, .view_count = VIEWS};
    fill_set(scene, random, kind);
    for (size_t i = 0; i < PROBES; i++) {
        draw_vector(random, kind, &(VectorFormat){format.width, .dtype = DTYPE_FP32},
                    scene->queries[i]);
        scene->queries[i][0] *= (float)(i % 2);
        for (size_t view = 0; view < VIEWS; view++)
            FOR_EACH_ROW (row, &scene->views[view].live)
                if (random_below(random, 1 + 2 * i) == 0)
                    mask_add(&scene->masks[i][view], row);
        scene->probes[i] = (Probe){scene->queries[i], i % 3 == 2 ? scene->masks[i] : NULL,
                                   WANTED[i], .hits = scene->hits[i]};
    }
    return scene;
}

static void free_scene(Scene *scene) {
    for (size_t view = 0; view < VIEWS; view++)
        block_clear(&scene->blocks[view]);
    free(scene);
}

static int best_first(const void *left, const void *right, void *context) {
    const Hit *a = left, *b = right;
    const VectorSet *set = context;
    if (a->score != b->score)
        return (a->score > b->score) == (set->format.metric == METRIC_EUCLID) ? 1 : -1;
    return row_key_compare(&set->views[a->view].block->keys[a->row],
                           &set->views[b->view].block->keys[b->row]);
}

static void check_probe(VectorSet *set, Probe *probe) {
    Hit all[MAX_HITS];
    size_t count = 0;
    for (uint32_t view = 0; view < VIEWS; view++) {
        FOR_EACH_ROW (row, probe->masks ? &probe->masks[view] : &set->views[view].live) {
            double near = vector_nearness(&set->format, probe->query,
                                          block_vector(set->views[view].block, &set->format, row));
            float score = (float)(set->format.metric == METRIC_EUCLID ? sqrt(fabs(near)) : near);
            all[count++] = (Hit){score, view, (uint32_t)row};
        }
    }
    qsort_r(all, count, sizeof *all, best_first, set);
    probe_sort(probe, set);
    ck_assert_uint_eq(probe->found, size_min(count, probe->wanted));
    ck_assert_mem_eq(probe->hits, all, probe->found * sizeof *all);
    probe->found = 0;
}

static void admit(Engine *engine, Job *job, const Search *search) {
    Error error;
    ck_assert_msg(search_start_job(job, search, &error) &&
                      engine_admit(engine, job, SIZE_MAX, &error),
                  "%s", error.message);
}

// Two jobs in one pass. Unless the second ignores the sketches, their probes are sifted together.
static void check_scene(Engine *engine, Scene *scene, bool ignores_sketches) {
    Search searches[] = {{&scene->set, scene->probes, .probe_count = 2},
                         {&scene->set, scene->probes + 2, PROBES - 2, ignores_sketches}};
    Job jobs[2] = {0};
    for (size_t i = 0; i < 2; i++)
        admit(engine, &jobs[i], &searches[i]);
    batch_finish(batch_create(engine, (Job *[]){&jobs[0], &jobs[1]}, 2));
    for (size_t i = 0; i < 2; i++) {
        ck_assert_int_eq(jobs[i].error.code, ERROR_NONE);
        ck_assert_uint_eq(jobs[i].batch_requests, 2);
        job_clear(&jobs[i]);
    }
    for (size_t i = 0; i < PROBES; i++)
        check_probe(&scene->set, &scene->probes[i]);
}

START_TEST(finds_the_bits_of_a_full_scan) {
    static const size_t WIDTHS[] = {1, 6, 64, MAX_WIDTH};
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(WIDTHS) * 4; i++) {
        VectorFormat format = {WIDTHS[i / 4], i & 1 ? DTYPE_FP16 : DTYPE_FP32,
                               i & 2 ? METRIC_EUCLID : METRIC_DOT};
        Scene *scene = make_scene(&random, _i, format);
        for (size_t engine = 0; engine < engine_count; engine++)
            check_scene(engines[engine], scene, false);
        check_scene(engines[0], scene, true);
        free_scene(scene);
    }
}
END_TEST

START_TEST(scores_as_defined) {
    const float query[] = {1, -2, 0.5F, 0, 0, 0, 0, 0, 3};
    const uint16_t halves[] = {0x4000, 0x3C00, 0x0001, 0, 0, 0, 0, 0, 0xC400}; // 2, 1, 2^-24, -4
    VectorFormat format = {COUNT_OF(query), DTYPE_FP16, METRIC_DOT};
    ck_assert(vector_nearness(&format, query, halves) == -12 + 0x1p-25);
    format.metric = METRIC_EUCLID;
    ck_assert_double_eq_tol(vector_nearness(&format, query, halves), -59.25 + 0x1p-24, 1e-13);
}
END_TEST

// Rows that a search should never read are made the best of all, behind their sketches' backs.
START_TEST(reads_few_of_the_rows) {
    Random random = {1};
    Scene *scene = make_scene(&random, PLAIN, (VectorFormat){MAX_WIDTH, DTYPE_FP32, METRIC_DOT});
    Probe *probe = &scene->probes[1];
    const VectorFormat *format = &scene->set.format;
    FOR_EACH_ROW (row, &scene->views[VIEWS - 1].live) {
        void *vector = scene->blocks[VIEWS - 1].values + row * vector_bytes(format);
        if (vector_nearness(format, probe->query, vector) < 0)
            memcpy(vector, probe->query, vector_bytes(format));
    }
    Engine *engine = engine_with_threads(engines[engine_count - 1], 1);
    double planted = vector_nearness(format, probe->query, probe->query);
    for (int ignores = 0; ignores < 2; ignores++, probe->found = 0) {
        Search search = {&scene->set, probe, 1, ignores};
        Job job = {0};
        admit(engine, &job, &search);
        ck_assert(engine_run(engine, &job));
        job_clear(&job);
        probe_sort(probe, &scene->set);
        ck_assert_int_eq(probe->hits[0].score == (float)planted, ignores);
    }
    engine_destroy(engine);
    free_scene(scene);
}
END_TEST

SUITE(search) {
    use_engines(tests);
    tcase_add_loop_test(tests, finds_the_bits_of_a_full_scan, 0, KIND_COUNT);
    tcase_add_test(tests, scores_as_defined);
    tcase_add_test(tests, reads_few_of_the_rows);
}
