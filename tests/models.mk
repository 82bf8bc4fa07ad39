# The examples on real weights. They download models, so `make test` leaves them out.
.PHONY: test-models

test-models: packages-build $(VENV)/models/ready ## Check the tokenisers, the hub and the examples on real models (downloads them)
	@$(MAKE) all $(BUILD)/hub-fetch
	$(VENV)/models/bin/pytest tests/models --config-file=tests/interop/pytest.ini \
		-p tests.interop.conftest --binary=$(BUILD)/gemmd $(ARGS)
