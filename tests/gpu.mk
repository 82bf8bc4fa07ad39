# The engine's Check tests and some requests over HTTP, on an NVIDIA GPU.
GPU_SUITES := admission append batch cast functions gpu matmul operators products \
	quantise steps tiles top_k
MEMCHECK_SUITES := append batch functions quantise steps top_k
RACECHECK_SUITES := functions top_k
SANITIZER ?= $(dir $(NVCC))compute-sanitizer

.PHONY: test-gpu check-gpu check-gpu-sanitizer

test-gpu: ## Run the engine's tests on a GPU: directly, over HTTP and under compute-sanitizer
	@if [ $(CUDA) = 0 ] || ! nvidia-smi --list-gpus >/dev/null 2>&1; then \
		echo 'SKIPPED: every GPU test, for want of nvcc or a GPU'; \
	else \
		$(MAKE) packages-build packages-test && $(MAKE) check-gpu check-gpu-sanitizer && \
		$(MAKE) $(BUILD)/gemmd-broken-gpu && $(MAKE) test-interop ARGS='-k test_devices'; \
	fi

check-gpu: $(GPU_SUITES:%=gpu-suite-%)
check-gpu-sanitizer: $(MEMCHECK_SUITES:%=gpu-memcheck-%) $(RACECHECK_SUITES:%=gpu-racecheck-%)

# A process for each suite, not for each test: CUDA takes a second to start.
on_gpu = TEST_ISA=cuda CK_FORK=no CK_RUN_SUITE=$*

gpu-suite-%: $(BUILD)/test-gpu FORCE
	$(on_gpu) $<

gpu-memcheck-%: $(BUILD)/test-gpu FORCE
	$(on_gpu) $(SANITIZER) --error-exitcode 1 --tool memcheck $<

gpu-racecheck-%: $(BUILD)/test-gpu FORCE
	$(on_gpu) $(SANITIZER) --error-exitcode 1 --tool racecheck $<

$(BUILD)/test-gpu: $(call objects,tests/compute/*.c tests/cuda/*.c) $(SUPPORT) $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/gemmd-broken-gpu: $(BUILD)/obj/server/main.o $(SERVER) $(call objects,tests/cuda/faults/*.c)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=cudaEventQuery,--wrap=cudaStreamQuery $^ $(SERVER_LIBS) -o $@
