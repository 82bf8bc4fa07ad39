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
	$(LINK) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/test-fake-gpu: $(GPU_TESTS) $(FAKE_GPU) $(filter-out $(CUDA_OBJECTS),$(COMPUTE))
	$(LINK) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/gemmd-fake-gpu: $(BUILD)/obj/server/main.o $(filter-out %/test_host.o,$(FAKE_GPU)) \
		$(filter-out $(CUDA_OBJECTS),$(SERVER))
	$(LINK) $^ $(SERVER_LIBS) -o $@

$(BUILD)/gemmd-broken-gpu: $(BUILD)/obj/server/main.o $(SERVER) $(call objects,tests/cuda/faults/*.c)
	$(LINK) -Wl,--wrap=cudaEventQuery,--wrap=cudaStreamQuery $^ $(SERVER_LIBS) -o $@

# Each tests/cuda/*.cu is a program that sweeps a family of GPU kernels over dtypes and shapes.
GPU_SWEEPS := $(basename $(notdir $(wildcard tests/cuda/*.cu)))

check-gpu: $(GPU_SWEEPS:%=gpu-sweep-%)
check-gpu-sanitizer: $(GPU_SWEEPS:%=gpu-checked-sweep-%) $(GPU_SWEEPS:%=gpu-raced-sweep-%)

gpu-sweep-%: $(BUILD)/sweep-% FORCE
	$<

gpu-checked-sweep-%: $(BUILD)/sweep-% FORCE
	$(SANITIZER) --error-exitcode 1 --tool memcheck $<

gpu-raced-sweep-%: $(BUILD)/sweep-% FORCE
	$(SANITIZER) --error-exitcode 1 --tool racecheck $< few

$(GPU_SWEEPS:%=$(BUILD)/sweep-%): $(BUILD)/sweep-%: $(BUILD)/obj/tests/cuda/%.cu.o $(COMPUTE)
	$(LINK) $^ $(COMPUTE_LIBS) -o $@

# OpenCL: the portable body on PoCL, Intel's on a CPU runtime that has sub-groups, and what Intel's
# GPU compiler makes of them. Intel's runtime and compiler are only for x86-64.
IS_X86 := $(filter x86_64,$(shell uname -m))
PACKAGES_opencl := ocl-icd-libopencl1 pocl-opencl-icd $(if $(IS_X86),intel-opencl-icd)
REQUIREMENTS_opencl := tests/opencl/requirements.txt
OPENCL_SUITES := $(filter-out gpu,$(GPU_SUITES))

# The devices' own caches go with ours. Any GPU is left to check-opencl-device.
WITH_CACHE = XDG_CACHE_HOME=$(abspath $(BUILD))/opencl-cache
on_opencl = $(WITH_CACHE) TEST_ISA=opencl CK_FORK=no CK_RUN_SUITE=$*
ON_POCL := OCL_ICD_VENDORS=pocl.icd

.PHONY: test-opencl check-opencl test-opencl-device

test-opencl: packages-build packages-test packages-opencl ## Test the OpenCL kernels without a GPU (ARGS="-k ocloc")
	@$(MAKE) $(BUILD)/test-opencl $(BUILD)/gemmd-disguised $(BUILD)/opencl-sources $(VENV)/opencl/ready
	$(ON_POCL) $(MAKE) opencl-suite-admission
	$(ON_POCL) $(MAKE) --output-sync check-opencl $(filter-out %-admission,$(OPENCL_SUITES:%=opencl-suite-%))

check-opencl:
	$(WITH_CACHE) $(VENV)/opencl/bin/pytest tests/opencl --config-file=tests/interop/pytest.ini \
		-p tests.interop.conftest --binary=$(BUILD)/gemmd-disguised $(ARGS)

test-opencl-device: packages-build packages-test ## Test and time your own OpenCL device (GEMMD_OPENCL_DEVICE=...)
	@$(MAKE) $(BUILD)/test-opencl
	@$(MAKE) --keep-going --jobs 1 $(OPENCL_SUITES:%=opencl-suite-%) opencl-suite-intel
	@$(MAKE) bench-opencl

opencl-suite-%: FORCE
	$(on_opencl) $(BUILD)/test-opencl

$(BUILD)/test-opencl: $(GPU_TESTS) $(call objects,tests/opencl/disguise.c tests/opencl/test_*.c) $(COMPUTE)
	$(LINK) -Wl,--wrap=driver_open $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/gemmd-disguised: $(call objects,server/main.c tests/opencl/disguise.c) $(SERVER)
	$(LINK) -Wl,--wrap=driver_open $^ $(SERVER_LIBS) -o $@

$(BUILD)/obj/tests/opencl/disguise.o: tests/opencl/matrix.cl

$(BUILD)/opencl-sources: $(call objects,tests/opencl/sources.c) $(COMPUTE)
	$(LINK) $^ $(COMPUTE_LIBS) -o $@
