# The interop tests: pytest drives the real binary with real programs.
PROMETHEUS := $(BUILD)/prometheus

.PHONY: test-interop check-interop test-perf-analyzer

test-interop: packages-build packages-interop ## Run tests/interop alone (ARGS="-k numpy")
	@$(MAKE) check-interop

check-interop: $(BUILD)/gemmd $(VENV)/interop/ready $(PROMETHEUS)/ready
	PATH="$(abspath $(PROMETHEUS))/usr/bin:$$PATH" \
		$(VENV)/interop/bin/pytest tests/interop --binary=$< $(ARGS)

ANALYZER = $(abspath $(VENV)/perf-analyzer)
test-perf-analyzer: packages-build packages-perf-analyzer ## Run NVIDIA's perf_analyzer against gemmd (x86-64)
	@$(MAKE) all $(VENV)/interop/ready $(VENV)/perf-analyzer/ready
	PATH="$(ANALYZER)/bin:$$PATH" \
		LD_LIBRARY_PATH="$$(echo $(ANALYZER)/lib/*/site-packages/nvidia/cuda_runtime/lib)" \
		$(VENV)/interop/bin/pytest tests/interop/with_perf_analyzer.py --binary=$(BUILD)/gemmd -s

# Installing the package would also start a daemon that listens on every interface.
$(PROMETHEUS)/ready:
	deploy/unpack-packages.sh $(@D) native prometheus 'promtool?'
	@touch $@
