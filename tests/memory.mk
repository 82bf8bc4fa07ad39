# Tests of what happens when memory runs out.

# For tests/deploy/squeeze.py.
test-image: packages-python

# Fails each allocation in turn. The harness runs the gemmd that lies beside the test program.
FAULTS := $(BUILD)/faults

check: check-faults

check-faults: $(FAULTS)/test $(FAULTS)/gemmd FORCE
	$<

$(FAULTS)/gemmd: $(call objects,tests/faults/injector.c server/main.c) $(SERVER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=main,--wrap=recent_trees_use $^ $(SERVER_LIBS) -o $@

$(FAULTS)/test: $(call objects,tests/faults/test_*.c tests/server/harness.c) $(SUPPORT) $(PROTO)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(PROTO_LIBS) -o $@
