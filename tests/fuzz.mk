# The libFuzzer targets in tests/fuzz/, under ASan and UBSan. Each has a file of seeds.
# llvm-14 turns the addresses of a report into lines.
PACKAGES_fuzz := clang-14 libclang-rt-14-dev llvm-14
FUZZ_CC ?= clang-14
TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/seeds/*.txt)))
SECONDS ?= 600
FUZZ_RUNS := 20000

# compute/base/memory.c looks for gcc's sign of ASan.
FUZZ_FLAGS := $(SANITIZE) -gline-tables-only -fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__
FUZZ_BUILD = BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CUDA=0 CFLAGS='$(FUZZ_FLAGS)'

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

# The readers and what admits a program, without any back end. A target takes what it calls.
$(BUILD)/libparsers.a: $(BUILD)/obj/bare_engine.o $(filter-out %/engine.o, \
		$(call objects,proto/*.c proto/*/*.c compute/[bts]*/*.c compute/graph/*.c compute/plan/*.c compute/run/job.c compute/run/measure.c tests/proto/plain_json.c))
	@rm -f $@
	$(AR) rcs $@ $^

# Only its names are needed. Uninstrumented, the linker can drop the rest, which calls the back ends.
$(BUILD)/obj/bare_engine.o: compute/run/engine.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(COMPILE) -fno-sanitize=all -ffunction-sections -fdata-sections -c $< -o $@

FUZZ_PROGRAMS := $(TARGETS:%=$(BUILD)/fuzz-%)
$(FUZZ_PROGRAMS): $(BUILD)/fuzz-%: $(BUILD)/obj/tests/fuzz/%.o \
		$(call objects,tests/fuzz/support.c tests/fuzz/exact_memory.c) $(BUILD)/libparsers.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer -Wl,--gc-sections,--wrap=memory_alloc $^ -ljansson -lunistring -lpcre2-32 -lm -lzip -lz -o $@
