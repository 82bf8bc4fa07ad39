# The interop tests: pytest drives the real binary with real programs.
.PHONY: test-interop check-interop

test-interop: packages-build ## Run tests/interop alone (ARGS="-k numpy")
	@$(MAKE) check-interop

check-interop: $(BUILD)/gemmd $(VENV)/interop/ready
	$(VENV)/interop/bin/pytest tests/interop --binary=$< $(ARGS)
