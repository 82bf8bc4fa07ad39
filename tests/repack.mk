# The program through which the interop tests reach the file readers and writers without a server.
check-interop: $(BUILD)/repack

$(BUILD)/repack: $(call objects,tests/interop/repack.c) $(PROTO)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(PROTO_LIBS) -o $@
