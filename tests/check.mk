# The Check tests: one program for each layer, linked without the layers above it.
LAYERS := compute proto server
CHECK_LIBS = $(shell pkg-config --libs check)
SUPPORT := $(call objects,tests/support/*.c)
SANITIZE := -O1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
# For the linker, in a build with ISAS=scalar.
SCALAR_STANDS_IN := $(patsubst %,-Xlinker --defsym=%_install=scalar_install,$(filter-out scalar,$(ISAS)))

.PHONY: test test-sanitize test-exhaustive check

test: packages-build packages-test packages-interop ## Install what is missing, build and run the tests
	@$(MAKE) check check-interop

test-sanitize: packages-build packages-test ## Run the Check tests under ASan and UBSan
	@$(MAKE) check BUILD=$(BUILD)/sanitize CUDA=0 CFLAGS='$(CFLAGS) $(SANITIZE)' KERNEL_FLAGS=

test-exhaustive: packages-build packages-test ## Check the casts of every fp32 to fp16 and bf16 (slow)
	@$(MAKE) check-exhaustive

check: $(LAYERS:%=check-%)

check-%: $(BUILD)/test-% FORCE
	$<

$(BUILD)/test-compute: $(call objects,tests/compute/*.c) $(SUPPORT) $(COMPUTE)
	$(LINK) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/test-exhaustive: $(call objects,tests/compute/exhaustive/*.c) $(SUPPORT) $(COMPUTE) \
		$(call objects,$(addprefix tests/compute/,engines.c reference.c tensors.c))
	$(LINK) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/test-proto: $(call objects,tests/proto/*.c) $(SUPPORT) $(PROTO)
	$(LINK) $^ $(CHECK_LIBS) $(PROTO_LIBS) -o $@

$(BUILD)/test-server: $(call objects,tests/server/*.c) $(SUPPORT) $(SERVER) | $(BUILD)/gemmd
	$(LINK) $^ $(CHECK_LIBS) $(SERVER_LIBS) -o $@

# The product tests once more, on the kernels of CPUs that few machines have. Software in
# tests/compute/models/ stands in for the instructions that set those CPUs apart.
MODELLED := $(filter avx2_vnni avx512_bf16 amx,$(ISAS))

define model_rules
ISA_BASE_$1_model := $(ISA_BASE_$1)
ISA_SOURCES_$1_model := $(ISA_SOURCES_$1)
ISA_HEADER_$1_model := tests/compute/models/$1.h
$(call kernel_rule,$1_model)
endef
$(foreach isa,$(MODELLED),$(eval $(call model_rules,$(isa))))

MODEL_OBJECTS := $(foreach isa,$(MODELLED),$(call isa_objects,$(isa)_model))
PRODUCT_TESTS := $(addprefix tests/compute/test_,batch.c matmul.c products.c search.c tiles.c)
TEST_HELPERS := $(filter-out tests/compute/test_%,$(wildcard tests/compute/*.c))

ifneq ($(MODELLED),)
check: check-modelled
lint-tidy: $(MODEL_OBJECTS:.o=.tidy) | $(MODEL_OBJECTS)
endif

$(BUILD)/test-modelled: $(call objects,$(PRODUCT_TESTS) $(TEST_HELPERS) tests/compute/models/*.c) \
		$(MODEL_OBJECTS) $(SUPPORT) $(COMPUTE)
	$(LINK) -Wl,--wrap=isa_table $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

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
