// What only a fake can show: how many launches a batch takes, and a GPU that is full or broken.
#include "tests/gpu/encoder.h"

#include <string.h>

#include "tests/gpu/fake/fake.h"

static const Encoder ENCODER = {16, DTYPE_FP16, false};

static size_t gpu_memory(void) {
    return engine_gpu_state(engines[0]).memory_bytes;
}

// Runs so many jobs of one text each, and returns the launches that were not replayed.
static size_t count_launches(Plan *plan, size_t count, size_t length) {
    enum { MOST = 40 };
    Job jobs[MOST];
    size_t before = fake_counts.launches;
    for (size_t i = 0; i < count; i++)
        jobs[i] = encoder_job(plan, PRECISION_FP16, i, &length, 1);
    batch_finish(batch_of(jobs, count));
    for (size_t i = 0; i < count; i++)
        check_and_clear(&jobs[i], 1e-2);
    return fake_counts.launches - before;
}

// The first product's rows come from a gather, in 16 bits already.
START_TEST(takes_one_launch_for_each_stage_however_many_jobs_there_are) {
    Plan *plan = encoder_plan(ENCODER);
    ck_assert_uint_eq(count_launches(plan, 1, 5), plan->stage_count);
    ck_assert_uint_eq(count_launches(plan, 40, 5), plan->stage_count);
    plan_release(plan);
}
END_TEST

START_TEST(replays_one_recording_for_a_bucket_of_lengths) {
    Plan *plan = encoder_plan(ENCODER);
    count_launches(plan, 1, 17);
    for (size_t length = 18; length <= 32; length++)
        ck_assert_uint_eq(count_launches(plan, 1, length), 0);
    ck_assert_uint_gt(count_launches(plan, 1, 33), 0);
    ck_assert_uint_eq(fake_counts.recordings, 1);
    ck_assert_uint_eq(fake_counts.replays, 15);
    plan_release(plan);
}
END_TEST

START_TEST(replays_for_one_batch_while_another_awaits_its_results) {
    Plan *plan = encoder_plan(ENCODER);
    count_launches(plan, 1, 5);
    Job jobs[2];
    Batch *batches[2];
    fake_holds_downloads = true;
    for (size_t i = 0; i < 2; i++) {
        jobs[i] = encoder_job(plan, PRECISION_FP16, i, &(size_t){5 + i}, 1);
        batches[i] = batch_of(&jobs[i], 1);
        while (!batch_awaits_results(batches[i]))
            ck_assert(!batch_run_slice(batches[i]));
    }
    fake_holds_downloads = false;
    for (size_t i = 0; i < 2; i++) {
        batch_finish(batches[i]);
        check_and_clear(&jobs[i], 1e-2);
    }
    ck_assert_uint_eq(fake_counts.replays, 2);
    plan_release(plan);
}
END_TEST

// The scores of the top_k are too many for the scratch memory of a recording.
static void build_wide_search(Graph *graph, void *context) {
    Value *x = graph_scan(graph, input_like(graph, context, 0), 0);
    Value *table = constant_of(graph, tensor_random(&(Random){1}, DTYPE_FP64, SHAPE(1, 4200)));
    graph_output(graph, "y", graph_top_k(graph, graph_matmul(graph, x, table), 1, false).values);
}

START_TEST(runs_as_usual_what_it_cannot_record) {
    Tensor *x = tensor_random(&(Random){2}, DTYPE_FP64, SHAPE(4000, 1));
    Plan *plan = plan_of(build_wide_search, x, REWRITE_FREELY);
    for (size_t i = 0; i < 2; i++) {
        Job job = graph_job(plan, &x);
        batch_finish(batch_of(&job, 1));
        check_and_clear(&job, 1e-12);
    }
    ck_assert_uint_eq(fake_counts.recordings, 0);
    tensor_release(x);
    plan_release(plan);
}
END_TEST

// With ever more room, until all jobs fit. Each either fails for want of it, or is right.
START_TEST(survives_running_out_of_memory_at_any_point) {
    enum { COUNT = 3 };
    static const size_t LENGTHS[] = {9, 2, 14};
    size_t failures = 1, rounds = 0;
    for (size_t room = 16; failures > 0; room += 16 + room / 16, rounds++) {
        fake_set_memory(room, true);
        Plan *plan = encoder_plan((Encoder){16, DTYPE_FP32, true});
        Job jobs[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            jobs[i] = encoder_job(plan, PRECISION_FP16, i, LENGTHS + i, 1);
        batch_finish(batch_of(jobs, COUNT));
        failures = 0;
        for (Job *job = jobs; job < jobs + COUNT; job++) {
            if (!job->error.code) {
                check_and_clear(job, 2e-2);
                continue;
            }
            ck_assert_ptr_nonnull(strstr(job->error.message, "the GPU is out of memory"));
            failures++;
            job_clear(job);
        }
        plan_release(plan);
        ck_assert_uint_eq(gpu_memory(), 0);
        ck_assert_ptr_null(engine_gpu_state(engines[0]).failure);
    }
    ck_assert_uint_gt(rounds, 50);
}
END_TEST

// Before the first run, the recording and the replay.
START_TEST(fails_every_job_once_the_gpu_is_broken) {
    Plan *plan = encoder_plan(ENCODER);
    for (int i = 0; i < _i; i++)
        count_launches(plan, 2, 5);
    Job jobs[2];
    for (size_t i = 0; i < 2; i++)
        jobs[i] = encoder_job(plan, PRECISION_FP16, i, &(size_t){5}, 1);
    Batch *batch = batch_of(jobs, 2);
    fake_break();
    batch_finish(batch);
    for (size_t i = 0; i < 2; i++) {
        ck_assert_str_eq(jobs[i].error.message, "the GPU failed: unspecified launch failure");
        tensor_release(result_on_cpu(&jobs[i]));
        job_clear(&jobs[i]);
    }
    ck_assert_ptr_nonnull(engine_gpu_state(engines[0]).failure);
    plan_release(plan);
}
END_TEST

START_TEST(leaves_a_model_that_is_too_large_to_the_cpu_or_says_so) {
    static const size_t LENGTHS[] = {200, 200, 200};
    Error error;
    Engine *automatic = engine_create(&(EngineOptions){1, NULL, DEVICE_AUTO, NULL}, &error);
    Plan *plan = encoder_plan((Encoder){128, DTYPE_FP16, false});
    bool fits = _i & 1, is_demanded = _i & 2;
    fake_set_memory(fits ? 4 << 20 : 1 << 20, false);
    Job job = encoder_job(plan, PRECISION_FULL, 0, LENGTHS, COUNT_OF(LENGTHS));
    job.device = is_demanded ? DEVICE_CUDA : DEVICE_AUTO;
    if (engine_admit(automatic, &job, SIZE_MAX, &error)) {
        ck_assert(fits || !is_demanded);
        ck_assert_int_eq(job.device, fits ? DEVICE_CUDA : DEVICE_CPU);
    } else {
        ck_assert(!fits && is_demanded);
        ck_assert_ptr_nonnull(strstr(error.message, "on the GPU, which has 1048576"));
    }
    job_clear(&job);
    plan_release(plan);
    engine_destroy(automatic);
}
END_TEST

SUITE(host) {
    use_engines(tests);
    tcase_add_test(tests, takes_one_launch_for_each_stage_however_many_jobs_there_are);
    tcase_add_test(tests, replays_one_recording_for_a_bucket_of_lengths);
    tcase_add_test(tests, replays_for_one_batch_while_another_awaits_its_results);
    tcase_add_test(tests, runs_as_usual_what_it_cannot_record);
    tcase_add_test(tests, survives_running_out_of_memory_at_any_point);
    tcase_add_loop_test(tests, fails_every_job_once_the_gpu_is_broken, 0, 3);
    tcase_add_loop_test(tests, leaves_a_model_that_is_too_large_to_the_cpu_or_says_so, 0, 4);
}
