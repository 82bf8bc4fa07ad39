# The libFuzzer targets in tests/fuzz/, under ASan and UBSan. Each has a file of seeds.
# llvm-14 turns the addresses of a report into lines.
PACKAGES_fuzz := clang-14 libclang-rt-14-dev libomp-14-dev llvm-14
FUZZ_CC ?= clang-14
TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/seeds/*.txt)))
SECONDS ?= 600
FUZZ_RUNS := 20000

# compute/base/memory.c looks for gcc's sign of ASan. Instrumented loops cannot be vectorised.
FUZZ_FLAGS := $(SANITIZE) -gline-tables-only -fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__ \
	-Wno-pass-failed
FUZZ_BUILD = BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CUDA=0 CFLAGS='$(FUZZ_FLAGS)' \
	ISAS=scalar KERNEL_FLAGS= LDFLAGS='$(SCALAR_STANDS_IN)'

.PHONY: test-fuzz fuzz

test-fuzz: packages-build packages-fuzz ## Fuzz each parser briefly, from a fixed seed
	@$(MAKE) $(FUZZ_BUILD) $(TARGETS:%=short-fuzz-%)

fuzz: packages-build packages-fuzz ## Fuzz each parser at length (SECONDS=600 TARGETS="json npy")
	@$(MAKE) $(FUZZ_BUILD) --keep-going $(TARGETS:%=long-fuzz-%)

short-fuzz-%: $(BUILD)/fuzz-% FORCE
	@rm -rf $(BUILD)/short/$*
	@tests/fuzz/run.sh $< $(BUILD)/short/$* -seed=1 -reload=0 -runs=$(FUZZ_RUNS)

long-fuzz-%: $(BUILD)/fuzz-% FORCE
	@tests/fuzz/run.sh $< $(BUILD)/corpus/$* -max_total_time=$(SECONDS)

# A target takes what it calls.
$(BUILD)/libparsers.a: $(PROTO) $(call objects,tests/proto/plain_json.c tests/fuzz/onnx_sketch.c \
		server/collections/*.c server/observe/*.c server/store/checksum.c)
	@rm -f $@
	$(AR) rcs $@ $^

FUZZ_PROGRAMS := $(TARGETS:%=$(BUILD)/fuzz-%)
$(FUZZ_PROGRAMS): $(BUILD)/fuzz-%: $(BUILD)/obj/tests/fuzz/%.o \
		$(call objects,tests/fuzz/support.c tests/fuzz/exact_memory.c) $(BUILD)/libparsers.a
	$(CC) $(CFLAGS) $(LDFLAGS) -fopenmp -fsanitize=fuzzer -Wl,--wrap=memory_alloc $^ \
		-lsqlite3 $(filter-out %libgomp.a,$(PROTO_LIBS)) -o $@
