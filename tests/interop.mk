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
