# docs/limits.md has the method of these benchmarks; ARGS="--help" lists their options.
.PHONY: bench-growth bench-start

bench-growth: packages-build $(VENV)/bench/ready ## Measure CPU time and memory as input grows tenfold
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.growth --binary $(BUILD)/gemmd $(ARGS)

bench-start: packages-build $(VENV)/bench/ready ## Time the start on large data directories
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.starting --binary $(BUILD)/gemmd $(ARGS)
