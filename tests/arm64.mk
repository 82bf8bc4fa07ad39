# Cross-builds the engine and proto/ for aarch64, and tests their kernels under qemu-user.
ARM64 := $(BUILD)/arm64
ARM64_LIBRARIES := $(abspath $(ARM64))/root/usr/lib/aarch64-linux-gnu
# Debian has no static libzip, and the tests that are emulated read no .npz file.
ARM64_PROTO_SOURCES = $(filter-out %/npz.c,$(wildcard $(PROTO_SOURCES)))
ARM64_MAKE = $(MAKE) BUILD=$(ARM64) CUDA=0 CC=aarch64-linux-gnu-gcc \
	CFLAGS='$(CFLAGS) -isystem $(ARM64)/root/usr/include' LDFLAGS='-static -L$(ARM64_LIBRARIES)' \
	CHECK_LIBS='-lcheck_pic -lsubunit' \
	PROTO_SOURCES='$(ARM64_PROTO_SOURCES)' ZIP_LIBS=

# Emulated floats are slow, so this leaves out the suites that spend their time outside the kernels.
ARM64_SUITES := compute-tiles compute-products compute-cast compute-quantise compute-functions \
	compute-search proto-base64

.PHONY: test-arm64 lint-arm64

test-arm64: packages-arm64 $(ARM64)/root/ready ## Cross-build for aarch64 and test the kernels under qemu
	+@$(ARM64_MAKE) $(ARM64)/test-compute $(ARM64)/test-proto
	@$(MAKE) --output-sync $(ARM64_SUITES:%=emulate-%)

emulate-%: FORCE
	CK_RUN_SUITE=$(lastword $(subst -, ,$*)) TEST_ISA=neon \
		qemu-aarch64 -cpu neoverse-n1 $(ARM64)/test-$(firstword $(subst -, ,$*))

$(ARM64)/root/ready:
	deploy/unpack-packages.sh $(@D) arm64 check libsubunit-dev libjansson-dev zlib1g-dev \
		libpcre2-dev libunistring-dev
	@touch $@

# What an x86 build leaves out. Any one kernel file brings in the NEON primitives.
lint-tidy: lint-arm64
lint-arm64: packages-arm64
	@$(CLANG_TIDY) --quiet proto/base64/neon.c compute/cpu/isas.c compute/cpu/kernels/pack.c -- \
		--target=aarch64-linux-gnu $(PROJECT_FLAGS) $(call isa_flags,neon)
