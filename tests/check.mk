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
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/test-exhaustive: $(call objects,tests/compute/exhaustive/*.c) $(SUPPORT) $(COMPUTE) \
		$(call objects,$(addprefix tests/compute/,engines.c reference.c tensors.c))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/test-proto: $(call objects,tests/proto/*.c) $(SUPPORT) $(PROTO)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(PROTO_LIBS) -o $@

$(BUILD)/test-server: $(call objects,tests/server/*.c) $(SUPPORT) $(SERVER) | $(BUILD)/gemmd
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(SERVER_LIBS) -o $@
