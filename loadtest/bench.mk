# The benchmarks. docs/benchmarks/ has their methods; ARGS="--help" lists their options.
BENCH_PYTHON := $(VENV)/bench/bin/python
BENCH_BUILD := $(BUILD)/pic
FOR_LIBRARIES = BUILD=$(BENCH_BUILD) CUDA=0 CFLAGS='$(CFLAGS) -fPIC -fno-semantic-interposition'

# PyPI's oneDNN is built for SYCL and TBB. conda-forge has the OpenMP build that CPU users run.
ONEDNN ?= $(BUILD)/onednn
ONEDNN_READY := $(if $(shell command -v micromamba),$(ONEDNN)/lib/libdnnl.so)
INFINITY ?= $(BUILD)/infinity
INFINITY_READY := $(if $(shell command -v micromamba),$(INFINITY)/bin/infinity_emb)

.PHONY: bench bench-engine bench-http bench-lone bench-neighbours bench-search bench-networks bench-text

# One after the other, since each needs the machine to itself.
bench: ## Run bench-engine, bench-http, bench-search, bench-networks and bench-text
	@$(MAKE) bench-engine
	@$(MAKE) bench-http
	@$(MAKE) bench-search
	@$(MAKE) bench-networks
	@$(MAKE) bench-text

bench-engine: packages-build $(VENV)/bench/ready $(ONEDNN_READY) ## Time the engine beside its peers (ARGS="--rows int8")
	@$(MAKE) $(FOR_LIBRARIES) $(BENCH_BUILD)/libshim.so $(BENCH_BUILD)/libsupport.so
	$(BENCH_PYTHON) -m loadtest.scoreboard --libraries $(BENCH_BUILD) --onednn $(ONEDNN) $(ARGS)

bench-http: packages-build $(VENV)/bench/ready ## Time small requests and deadlines beside a long job
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.responsiveness --binary $(BUILD)/gemmd $(ARGS)

bench-lone: packages-build $(VENV)/bench/ready ## Time lone requests, and thin products beside numpy
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.lone --binary $(BUILD)/gemmd

bench-neighbours: packages-build $(VENV)/bench/ready ## Time small requests beside long answers, filters and listings
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.neighbours --binary $(BUILD)/gemmd $(ARGS)

# OpenBLAS is left to find its own best kernels.
bench-search: packages-build $(VENV)/bench/ready ## Time exact search over HTTP beside numpy and faiss
	@$(MAKE) all
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
		$(BENCH_PYTHON) -m loadtest.search --binary $(BUILD)/gemmd $(ARGS)

.PHONY: bench-search-large bench-search-replicas

bench-search-large: packages-build packages-postgresql $(VENV)/bench/ready ## Load, restart and search a million points (ARGS=--postgresql)
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.search.large --binary $(BUILD)/gemmd $(ARGS)

bench-search-replicas: packages-build packages-postgresql $(VENV)/bench/ready ## Time a write's way to three replicas
	@$(MAKE) all $(HAPROXY)/ready
	PATH="$(abspath $(HAPROXY))/usr/sbin:$$PATH" \
		LD_LIBRARY_PATH="$$(echo $(abspath $(HAPROXY))/usr/lib/*-linux-*)" \
		$(BENCH_PYTHON) -m loadtest.search.replicas --binary $(BUILD)/gemmd $(ARGS)

bench-networks: packages-build $(VENV)/bench/ready ## Time ONNX files beside ONNX Runtime and OpenVINO (ARGS="minilm --sizes 1x16")
	@$(MAKE) all $(if $(CAN_EXPORT),$(EXPORTS)/vision/ready)
	$(BENCH_PYTHON) -m loadtest.networks --binary $(BUILD)/gemmd --exports $(EXPORTS)/vision $(ARGS)

bench-text: packages-build packages-loadtest $(VENV)/bench/ready $(INFINITY_READY) ## Time text models beside their peers (ARGS="--parts race --models minilm")
	@$(MAKE) all $(if $(CAN_EXPORT),$(EXPORTS)/encoders/ready)
	@$(MAKE) $(FOR_LIBRARIES) $(BENCH_BUILD)/libsupport.so
	$(BENCH_PYTHON) -m loadtest.text --binary $(BUILD)/gemmd --exports $(EXPORTS)/encoders \
		--support $(BENCH_BUILD)/libsupport.so --infinity $(INFINITY)/bin/infinity_emb $(ARGS)

# The static libgomp cannot go into a shared library.
$(BUILD)/libshim.so: $(call objects,loadtest/scoreboard/*.c) $(COMPUTE)
	$(LINK) -shared -Wl,-Bsymbolic,--no-undefined $^ -fopenmp -lm -o $@

# Apart from the engine, so that it can run on the peers' OpenMP threads.
$(BUILD)/libsupport.so: $(call objects,loadtest/scoreboard/support/*.c)
	$(LINK) -shared $^ -fopenmp -o $@

$(ONEDNN)/lib/libdnnl.so:
	micromamba create --yes --quiet --prefix $(abspath $(ONEDNN)) --override-channels \
		--channel conda-forge 'onednn=3.13.*=omp*'

$(INFINITY)/bin/infinity_emb:
	micromamba create --yes --quiet --prefix $(abspath $(INFINITY)) --override-channels \
		--channel conda-forge --file loadtest/text/infinity.yml

# Growth, and the start.
.PHONY: bench-growth bench-start

bench-growth: packages-build $(VENV)/bench/ready ## Measure CPU time and memory as input grows tenfold
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.growth --binary $(BUILD)/gemmd $(ARGS)

bench-start: packages-build $(VENV)/bench/ready ## Time the start on large data directories
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.starting --binary $(BUILD)/gemmd $(ARGS)

# The load test.
PACKAGES_loadtest := wrk
REQUIREMENTS_loadtest := loadtest/speed/requirements.txt
# Triton's Python back end links to libpython.
PACKAGES_triton := libpython3-dev
REQUIREMENTS_triton := loadtest/speed/triton-requirements.txt

# TRITON=0 spares its download. The wheel has only been tried on x86-64.
TRITON ?= $(if $(filter x86_64,$(shell uname -m)),1,0)
TRITON_VENV := $(if $(filter 1,$(TRITON)),$(VENV)/triton)

.PHONY: loadtest

loadtest: packages-build packages-loadtest $(if $(TRITON_VENV),packages-triton) ## Load gemmd beside FastAPI and Triton, then overload it
	@$(MAKE) all $(BUILD)/open_loop $(VENV)/loadtest/ready $(TRITON_VENV:%=%/ready)
	$(VENV)/loadtest/bin/python -m loadtest.speed --binary $(BUILD)/gemmd \
		--generator $(BUILD)/open_loop $(TRITON_VENV:%=--triton %) $(ARGS)

$(BUILD)/open_loop: $(call objects,loadtest/speed/open_loop.c)
	$(LINK) $^ -o $@

.PHONY: bench-grpc
PACKAGES_bench-grpc := nghttp2-client

bench-grpc: packages-build packages-bench-grpc ## Time small requests by gRPC, beside HTTP and a grpcio server
	@$(MAKE) all $(VENV)/loadtest/ready
	$(VENV)/loadtest/bin/python -m loadtest.speed.transports --binary $(BUILD)/gemmd $(ARGS)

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
	$(LINK) $^ $(COMPUTE_LIBS) -lcublasLt -o $@

.PHONY: bench-opencl
PACKAGES_bench-opencl := ocl-icd-libopencl1 libclblast1

bench-opencl: packages-build packages-bench-opencl ## Time the OpenCL products, beside CLBlast
	@$(MAKE) $(BUILD)/bench-opencl
	$(BUILD)/bench-opencl $(ARGS)

$(BUILD)/bench-opencl: $(call objects,loadtest/gpu/opencl.c) $(COMPUTE)
	$(LINK) $^ $(COMPUTE_LIBS) -o $@
