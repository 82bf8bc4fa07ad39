# The interop tests: pytest drives the real binary with real programs.
PROMETHEUS := $(BUILD)/prometheus

.PHONY: test-interop check-interop

test-interop: packages-build packages-interop ## Run tests/interop alone (ARGS="-k numpy")
	@$(MAKE) check-interop

check-interop: $(BUILD)/gemmd $(VENV)/interop/ready $(PROMETHEUS)/ready
	PATH="$(abspath $(PROMETHEUS))/usr/bin:$$PATH" \
		$(VENV)/interop/bin/pytest tests/interop --binary=$< $(ARGS)

$(PROMETHEUS)/ready:
	deploy/monitoring/unpack-prometheus.sh $(@D)
	@touch $@
