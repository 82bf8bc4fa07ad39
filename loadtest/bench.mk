# The benchmarks. docs/benchmarks/engine.md has their method; ARGS="--help" lists their options.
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
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-Bsymbolic,--no-undefined $^ -fopenmp -lm -o $@

# Apart from the engine, so that it can run on the peers' OpenMP threads.
$(BUILD)/libsupport.so: $(call objects,loadtest/scoreboard/support/*.c)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared $^ -fopenmp -o $@

$(ONEDNN)/lib/libdnnl.so:
	micromamba create --yes --quiet --prefix $(abspath $(ONEDNN)) --override-channels \
		--channel conda-forge 'onednn=3.13.*=omp*'

$(INFINITY)/bin/infinity_emb:
	micromamba create --yes --quiet --prefix $(abspath $(INFINITY)) --override-channels \
		--channel conda-forge --file loadtest/text/infinity.yml
