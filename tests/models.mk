# Whole models: real ones from the hub, and small ones that PyTorch and scikit-learn export.
# `make test` leaves them out, since they download the models and the exporters.

# The exporters' environment. Name one that has the packages of environment.yml to use that.
EXPORTERS ?= $(BUILD)/exporters
OWN_EXPORTERS := $(BUILD)/exporters/ready
EXPORTS ?= $(BUILD)/exports
CAN_EXPORT := $(wildcard $(EXPORTERS)/bin/python)$(shell command -v micromamba)

.PHONY: test-models check-models

test-models: packages-build ## Check exported and downloaded models against their peers (ARGS="-k bert")
	@$(MAKE) check-models

check-models: $(BUILD)/gemmd $(BUILD)/hub-fetch $(VENV)/models/ready \
		$(if $(CAN_EXPORT),$(EXPORTS)/networks/ready $(EXPORTS)/estimators/ready)
	$(VENV)/models/bin/pytest tests/models --config-file=tests/interop/pytest.ini \
		-p tests.interop.conftest --binary=$< --exports=$(EXPORTS) --exporters=$(EXPORTERS) $(ARGS)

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
