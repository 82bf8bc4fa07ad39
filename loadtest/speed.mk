# The load test. docs/benchmarks/service.md has its method; ARGS="--help" lists its options.
PACKAGES_loadtest := wrk
REQUIREMENTS_loadtest := loadtest/speed/requirements.txt
# Triton's Python back end links to libpython.
PACKAGES_triton := libpython3-dev
REQUIREMENTS_triton := loadtest/speed/triton-requirements.txt

# TRITON=0 spares its download. The wheel has only been tried on x86-64.
TRITON ?= $(if $(filter x86_64,$(shell uname -m)),1,0)
TRITON_VENV := $(if $(filter 1,$(TRITON)),$(VENV)/triton)

.PHONY: loadtest

loadtest: packages-build packages-loadtest $(if $(TRITON_VENV),packages-triton) ## Load gemmd beside FastAPI and Triton, then overload it
	@$(MAKE) all $(BUILD)/open_loop $(VENV)/loadtest/ready $(TRITON_VENV:%=%/ready)
	$(VENV)/loadtest/bin/python -m loadtest.speed --binary $(BUILD)/gemmd \
		--generator $(BUILD)/open_loop $(TRITON_VENV:%=--triton %) $(ARGS)

$(BUILD)/open_loop: $(call objects,loadtest/speed/open_loop.c)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

.PHONY: bench-grpc
PACKAGES_bench-grpc := nghttp2-client

bench-grpc: packages-build packages-bench-grpc ## Time small requests by gRPC, beside HTTP and a grpcio server
	@$(MAKE) all $(VENV)/loadtest/ready
	$(VENV)/loadtest/bin/python -m loadtest.speed.transports --binary $(BUILD)/gemmd $(ARGS)
