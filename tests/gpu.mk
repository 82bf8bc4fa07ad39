# The engine's Check tests and requests over HTTP: on an NVIDIA GPU, and on a fake one in `make test`.
SHARED_SUITES := admission graph_kernels graph_passes graph_views networks quantise steps
GPU_SUITES := $(SHARED_SUITES) append batch cast functions gpu matmul operators products tiles top_k
FAKE_SUITES := $(SHARED_SUITES) host
MEMCHECK_SUITES := append batch functions graph_kernels graph_views networks quantise steps top_k
RACECHECK_SUITES := functions networks top_k
SANITIZER ?= $(dir $(NVCC))compute-sanitizer

.PHONY: test-gpu check-gpu check-gpu-sanitizer check-fake-gpu

test-gpu: ## Run the engine's tests on a GPU: directly, over HTTP and under compute-sanitizer
	@[ $(CUDA) = 1 ] && nvidia-smi --list-gpus >/dev/null 2>&1 || \
		{ echo 'test-gpu needs nvcc and an NVIDIA GPU' >&2; false; }
	@$(MAKE) packages-build packages-test && $(MAKE) check-gpu check-gpu-sanitizer
	@$(MAKE) $(BUILD)/gemmd-broken-gpu && $(MAKE) test-interop ARGS='-k real_gpu'
	@$(MAKE) test-models ARGS='-k real_gpu'

check-gpu: $(GPU_SUITES:%=gpu-suite-%)
check-gpu-sanitizer: $(MEMCHECK_SUITES:%=gpu-memcheck-%) $(RACECHECK_SUITES:%=gpu-racecheck-%)

check: check-fake-gpu
check-fake-gpu: $(FAKE_SUITES:%=fake-suite-%)
check-interop check-models: $(BUILD)/gemmd-fake-gpu

# A process for each suite, not for each test: CUDA takes a second to start.
on_gpu = TEST_ISA=cuda CK_FORK=no CK_RUN_SUITE=$*

gpu-suite-%: $(BUILD)/test-gpu FORCE
	$(on_gpu) $<

gpu-memcheck-%: $(BUILD)/test-gpu FORCE
	$(on_gpu) $(SANITIZER) --error-exitcode 1 --tool memcheck $<

gpu-racecheck-%: $(BUILD)/test-gpu FORCE
	$(on_gpu) $(SANITIZER) --error-exitcode 1 --tool racecheck $<

fake-suite-%: $(BUILD)/test-fake-gpu FORCE
	TEST_ISA=cuda CK_RUN_SUITE=$* $<

GPU_TESTS := $(call objects,tests/compute/*.c tests/gpu/*.c) $(SUPPORT)
FAKE_GPU := $(call objects,tests/gpu/fake/*.c)

$(BUILD)/test-gpu: $(GPU_TESTS) $(call objects,tests/cuda/*.c) $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/test-fake-gpu: $(GPU_TESTS) $(FAKE_GPU) $(filter-out $(CUDA_OBJECTS),$(COMPUTE))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/gemmd-fake-gpu: $(BUILD)/obj/server/main.o $(filter-out %/test_host.o,$(FAKE_GPU)) \
		$(filter-out $(CUDA_OBJECTS),$(SERVER))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(SERVER_LIBS) -o $@

$(BUILD)/gemmd-broken-gpu: $(BUILD)/obj/server/main.o $(SERVER) $(call objects,tests/cuda/faults/*.c)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=cudaEventQuery,--wrap=cudaStreamQuery $^ $(SERVER_LIBS) -o $@

$(BUILD)/test-opencl: $(GPU_TESTS) $(call objects,tests/opencl/disguise.c tests/opencl/test_*.c) $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=driver_open $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/gemmd-disguised: $(BUILD)/obj/server/main.o $(BUILD)/obj/tests/opencl/disguise.o $(SERVER)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=driver_open $^ $(SERVER_LIBS) -o $@

$(BUILD)/obj/tests/opencl/disguise.o: tests/opencl/matrix.cl

$(BUILD)/opencl-sources: $(BUILD)/obj/tests/opencl/sources.o $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(COMPUTE_LIBS) -o $@
