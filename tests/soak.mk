.PHONY: soak

soak: packages-build ## Check a million mixed requests, then look for leaks (ARGS="--seed 2")
	@$(MAKE) all $(VENV)/interop/ready
	$(VENV)/interop/bin/python -m tests.soak --binary $(BUILD)/gemmd $(ARGS)
