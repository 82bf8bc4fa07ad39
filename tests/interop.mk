# The interop tests: pytest drives the real binary with real programs.
PROMETHEUS := $(BUILD)/prometheus
HAPROXY := $(BUILD)/haproxy
SCHEMAS := $(BUILD)/schemas

.PHONY: test-interop check-interop test-perf-analyzer test-grpcurl

test-interop: packages-build packages-interop ## Run tests/interop alone (ARGS="-k numpy")
	@$(MAKE) check-interop

check-interop: $(BUILD)/gemmd $(VENV)/interop/ready $(PROMETHEUS)/ready $(HAPROXY)/ready $(SCHEMAS)/ready
	PATH="$(abspath $(PROMETHEUS))/usr/bin:$(abspath $(HAPROXY))/usr/sbin:$$PATH" \
		HAPROXY_LIBRARIES="$$(echo $(abspath $(HAPROXY))/usr/lib/*-linux-*)" SCHEMA_WHEELS=$(SCHEMAS) \
		$(VENV)/interop/bin/pytest tests/interop --binary=$< $(ARGS)

ANALYZER = $(abspath $(VENV)/perf-analyzer)
test-perf-analyzer: packages-build packages-perf-analyzer ## Run NVIDIA's perf_analyzer against gemmd (x86-64)
	@$(MAKE) all $(VENV)/interop/ready $(VENV)/perf-analyzer/ready
	PATH="$(ANALYZER)/bin:$$PATH" \
		LD_LIBRARY_PATH="$$(echo $(ANALYZER)/lib/*/site-packages/nvidia/cuda_runtime/lib)" \
		$(VENV)/interop/bin/pytest tests/interop/with_perf_analyzer.py --binary=$(BUILD)/gemmd -s

GRPCURL := $(BUILD)/grpcurl
test-grpcurl: packages-build ## Run grpcurl against gemmd (from PATH, or by micromamba)
	@$(MAKE) all $(VENV)/interop/ready $(if $(shell command -v grpcurl),,$(GRPCURL)/bin/grpcurl)
	PATH="$$PATH:$(abspath $(GRPCURL))/bin" \
		$(VENV)/interop/bin/pytest tests/interop/with_grpcurl.py --binary=$(BUILD)/gemmd

$(GRPCURL)/bin/grpcurl:
	micromamba create --yes --quiet --prefix $(abspath $(GRPCURL)) --override-channels \
		--channel conda-forge grpcurl

# Installing the package would also start a daemon that listens on every interface.
$(PROMETHEUS)/ready:
	deploy/unpack-packages.sh $(@D) native prometheus 'promtool?'
	@touch $@

# Likewise. Which of these libraries it loads depends on the release.
$(HAPROXY)/ready:
	deploy/unpack-packages.sh $(@D) native haproxy 'liblua5.3-0?' 'liblua5.4-0?' 'libjemalloc2?' \
		'libopentracing-c-wrapper0?' 'libopentracing1?'
	@touch $@

$(SCHEMAS)/ready: tests/interop/schema-requirements.txt | $(VENV)/interop/ready
	rm -rf $(@D)
	$(VENV)/interop/bin/pip download --quiet --disable-pip-version-check --no-deps \
		--only-binary :all: --ignore-requires-python --dest $(@D) --requirement $<
	@touch $@

# The program through which the Python tests reach the hub's client without a server.
check-interop: $(BUILD)/hub-fetch

$(BUILD)/hub-fetch: $(call objects,tests/interop/hub_fetch.c) $(SERVER)
	$(LINK) $^ $(SERVER_LIBS) -o $@

# The program through which the interop tests reach the file readers and writers without a server.
check-interop: $(BUILD)/repack

$(BUILD)/repack: $(call objects,tests/interop/repack.c) $(PROTO)
	$(LINK) $^ $(PROTO_LIBS) -o $@

# The page at /: its tests in a headless browser, and the checks of its scripts.
PACKAGES_page := chromium curl openssl
PACKAGES_lint-page := eslint node-typescript
REQUIREMENTS_page := tests/page/requirements.txt

.PHONY: test-page check-page lint-page

test-page: packages-build packages-page ## Test the page at / in headless Chromium (ARGS="-k upload")
	@$(MAKE) check-page

check-page: $(BUILD)/gemmd $(VENV)/page/ready
	$(VENV)/page/bin/pytest -c tests/interop/pytest.ini --rootdir . tests/page \
		--binary=$< $(ARGS)

lint: lint-page

# Only Debian's own build of Node looks for Debian's modules by itself.
lint-page: export NODE_PATH := /usr/share/nodejs:/usr/lib/nodejs
lint-page: packages-lint-page
	eslint --format unix --no-eslintrc --config tests/page/eslint.json server/page
	tsc --project tests/page/tsconfig.json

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

# Compares the tokenisers with `tokenizers` 0.23. The examples use a later release, which differs
# on some combining marks, so this has a virtual environment of its own.
REQUIREMENTS_tokenisers := tests/models/tokenisers/requirements.txt
STRINGS ?= 2000

.PHONY: test-tokenisers

test-models: test-tokenisers

test-tokenisers: packages-build $(VENV)/tokenisers/ready ## Compare the tokenisers with Hugging Face's (STRINGS=100000)
	@$(MAKE) $(BUILD)/tokenise
	TOKENISE=$(BUILD)/tokenise STRINGS=$(STRINGS) $(VENV)/tokenisers/bin/pytest \
		tests/models/tokenisers/compare.py --config-file=tests/interop/pytest.ini $(ARGS)

$(BUILD)/tokenise: $(call objects,tests/models/tokenisers/*.c) $(PROTO)
	$(LINK) $^ $(PROTO_LIBS) -o $@

# Tests of what is shipped, with the real tools. The scripts are in tests/deploy/.
.PHONY: test-image test-install test-bare

# The build and the tests use the host's network, as a bridge cannot be had everywhere.
test-image: container-engine packages-test-image ## Build the image and test it in a container
	tests/deploy/engine.sh
	base=$$(deploy/image/base.sh $(BASE)) && \
		$(MAKE) image BASE=$$base IMAGE=$(IMAGE)-test IMAGE_FLAGS='--network host $(IMAGE_FLAGS)'
	tests/deploy/image.sh $(IMAGE)-test $(VERSION) '$(REVISION)'

test-install: deb packages-test-install ## Test the .deb, and make install in a clone of HEAD
	tests/deploy/deb.sh $(BUILD)/deb/gemmd_*.deb
	+tests/deploy/install.sh $(BUILD)

test-bare: packages-test-bare ## Follow the README in a bare Debian 12 (as root; slow)
	tests/deploy/bare.sh
