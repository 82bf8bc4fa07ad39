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
