# Whole models: real ones from the hub, and small ones that PyTorch and scikit-learn export.
# `make test` leaves them out, since they download the models and the exporters.

# The exporters' environment. Name one that has the packages of environment.yml to use that.
EXPORTERS ?= $(BUILD)/exporters
OWN_EXPORTERS := $(BUILD)/exporters/ready
EXPORTS ?= $(BUILD)/exports
CAN_EXPORT := $(wildcard $(EXPORTERS)/bin/python)$(shell command -v micromamba)

# Cohere's client needs an older `tokenizers` than the examples use.
REQUIREMENTS_clients := tests/models/clients/requirements.txt

.PHONY: test-models check-models check-clients

test-models: packages-build ## Check exported and downloaded models against their peers (ARGS="-k bert")
	@$(MAKE) check-models
	@$(MAKE) check-clients

check-models: $(BUILD)/gemmd $(BUILD)/hub-fetch $(VENV)/models/ready \
		$(if $(CAN_EXPORT),$(patsubst %,$(EXPORTS)/%/ready,networks estimators texts))
	$(VENV)/models/bin/pytest tests/models --config-file=tests/interop/pytest.ini \
		-p tests.interop.conftest --binary=$< --exports=$(EXPORTS) --exporters=$(EXPORTERS) $(ARGS)

check-clients: $(BUILD)/gemmd $(VENV)/clients/ready
	$(VENV)/clients/bin/pytest tests/models/clients/unchanged.py \
		--config-file=tests/interop/pytest.ini -p tests.interop.conftest --binary=$<

# The exporters warn at length about their own futures.
$(EXPORTS)/%/ready: tests/models/exports/%.py $(filter $(OWN_EXPORTERS),$(EXPORTERS)/ready)
	rm -rf $(@D)
	HF_HUB_DISABLE_TELEMETRY=1 $(EXPORTERS)/bin/python -W ignore $< $(@D)
	@touch $@

$(OWN_EXPORTERS): tests/models/exports/environment.yml
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge --file $<
	@touch $@
