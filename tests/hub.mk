# The program through which the Python tests reach the hub's client without a server.
check-interop: $(BUILD)/hub-fetch

$(BUILD)/hub-fetch: $(call objects,tests/interop/hub_fetch.c) $(SERVER)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(SERVER_LIBS) -o $@
