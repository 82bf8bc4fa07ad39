# Tests under stress: failing memory and disks, races, fuzzing and long runs.

# For tests/deploy/squeeze.py.
test-image: packages-python

# Fails each allocation in turn. The harness runs the gemmd that lies beside the test program.
FAULTS := $(BUILD)/faults

WRAPPED := main recent_trees_use pwrite ftruncate fsync fdatasync renameat unlinkat

check: check-faults

# For tests/interop/test_disk_faults.py.
check-interop: $(FAULTS)/gemmd

check-faults: $(FAULTS)/test $(FAULTS)/gemmd FORCE
	$<

$(FAULTS)/gemmd: $(call objects,tests/faults/injector.c tests/faults/disk.c server/main.c) $(SERVER)
	@mkdir -p $(@D)
	$(LINK) $(WRAPPED:%=-Wl,--wrap=%) $^ $(SERVER_LIBS) -o $@

$(FAULTS)/test: $(call objects,tests/faults/test_*.c tests/server/harness.c) $(SUPPORT) $(PROTO)
	@mkdir -p $(@D)
	$(LINK) $^ $(CHECK_LIBS) $(PROTO_LIBS) -o $@

# The server's Check tests under ThreadSanitizer, with no suppressions, and with three I/O threads.
#
# Threads meet in the same places whatever the ISA, so only the scalar kernels are built, and they
# stand in for the others. Without setarch, gcc 12's runtime fails where addresses are very random.
THREAD_LDFLAGS := -Wl,--wrap=GOMP_parallel $(SCALAR_STANDS_IN)

.PHONY: test-thread race-server

test-thread: packages-build packages-test ## Run the server's Check tests under ThreadSanitizer
	@$(MAKE) race-server BUILD=$(BUILD)/thread CUDA=0 ISAS=scalar KERNEL_FLAGS= \
		CFLAGS='$(CFLAGS) -O1 -g1 -fsanitize=thread' LDFLAGS='$(LDFLAGS) $(THREAD_LDFLAGS)'

# Reports go to files, so that one counts even if its test ends the server without a look at it.
race-server: $(BUILD)/test-server
	@rm -rf $(BUILD)/races && mkdir $(BUILD)/races
	@GEMMD_IO_THREADS=3 TSAN_OPTIONS='atexit_sleep_ms=0 log_path="$(abspath $(BUILD))/races/report"' \
		$$(setarch -R true 2>/dev/null && echo setarch -R) $<; \
		status=$$?; ! grep -rh '' $(BUILD)/races && exit $$status

ifneq ($(filter race-server,$(MAKECMDGOALS)),)
$(BUILD)/gemmd $(BUILD)/test-server: $(call objects,tests/thread/*.c)
endif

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
	$(LINK) -fopenmp -fsanitize=fuzzer -Wl,--wrap=memory_alloc $^ \
		-lsqlite3 $(filter-out %libgomp.a,$(PROTO_LIBS)) -o $@

# The soak test.
.PHONY: soak

soak: packages-build ## Check a million mixed requests, then look for leaks (ARGS="--seed 2")
	@$(MAKE) all $(VENV)/interop/ready
	$(VENV)/interop/bin/python -m tests.soak --binary $(BUILD)/gemmd $(ARGS)
