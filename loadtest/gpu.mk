# The GPU kernels beside cuBLAS. Each loadtest/gpu/*.cu is a program that prints one table.
GPU_BENCHMARKS := $(patsubst %.cu,$(BUILD)/%,$(sort $(wildcard loadtest/gpu/*.cu)))

# It needs PyTorch for CUDA, and sentence-transformers.
GPU_PYTHON ?= python3

.PHONY: bench-gpu bench-gpu-serving

bench-gpu-serving: $(BUILD)/gemmd ## Time networks and search on a GPU beside PyTorch (GPU_PYTHON=...)
	$(GPU_PYTHON) -m loadtest.gpu.encoders --binary $<
	$(GPU_PYTHON) -m loadtest.gpu.blocks --binary $< --flags=--io-threads=8
	$(GPU_PYTHON) -m loadtest.search.gpu --binary $<

ifeq ($(CUDA),0)
bench-gpu:
	$(error bench-gpu needs nvcc, and CUDA must not be 0)
else
bench-gpu: $(GPU_BENCHMARKS) ## Time the GPU kernels beside cuBLAS (needs an NVIDIA GPU)
	@for benchmark in $^; do $$benchmark || exit; done
endif

$(GPU_BENCHMARKS): $(BUILD)/%: $(BUILD)/obj/%.cu.o $(COMPUTE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(COMPUTE_LIBS) -lcublasLt -o $@

.PHONY: bench-opencl
PACKAGES_bench-opencl := ocl-icd-libopencl1 libclblast1

bench-opencl: packages-build packages-bench-opencl ## Time the OpenCL products, beside CLBlast
	@$(MAKE) $(BUILD)/bench-opencl
	$(BUILD)/bench-opencl $(ARGS)

$(BUILD)/bench-opencl: $(call objects,loadtest/gpu/opencl.c) $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(COMPUTE_LIBS) -o $@
