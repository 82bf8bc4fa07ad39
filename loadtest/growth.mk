# docs/limits.md has the method of this benchmark; ARGS="--help" lists its options.
.PHONY: bench-growth

bench-growth: packages-build $(VENV)/bench/ready ## Measure CPU time and memory as input grows tenfold
	@$(MAKE) all
	$(BENCH_PYTHON) -m loadtest.growth --binary $(BUILD)/gemmd $(ARGS)
