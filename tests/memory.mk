# Tests of what happens when memory runs out, or the disk fails.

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
	$(CC) $(CFLAGS) $(LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) $^ $(SERVER_LIBS) -o $@

$(FAULTS)/test: $(call objects,tests/faults/test_*.c tests/server/harness.c) $(SUPPORT) $(PROTO)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(PROTO_LIBS) -o $@
