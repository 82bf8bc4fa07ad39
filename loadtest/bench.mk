# The benchmarks. docs/performance.md has their method; ARGS="--help" lists their options.
BENCH_PYTHON := $(VENV)/bench/bin/python
BENCH_BUILD := $(BUILD)/pic

.PHONY: bench bench-engine bench-http

# One after the other, since each needs the machine to itself.
bench: ## Run bench-engine, then bench-http
	@$(MAKE) bench-engine
	@$(MAKE) bench-http

bench-engine: packages-build $(VENV)/bench/ready ## Time the engine beside its peers (ARGS="--rows int8")
	@$(MAKE) BUILD=$(BENCH_BUILD) CFLAGS='$(CFLAGS) -fPIC -fno-semantic-interposition' \
		$(BENCH_BUILD)/libshim.so
	$(BENCH_PYTHON) -m loadtest.scoreboard --library $(BENCH_BUILD)/libshim.so $(ARGS)

bench-http: packages-build $(VENV)/bench/ready ## Time small requests and deadlines beside a long job
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.responsiveness --binary $(BUILD)/gemmd $(ARGS)

# The static libgomp cannot go into a shared library.
$(BUILD)/libshim.so: $(call objects,loadtest/scoreboard/*.c) $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-Bsymbolic,--no-undefined $^ -fopenmp -lm -o $@
