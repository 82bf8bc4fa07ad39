# Compares the tokenisers with `tokenizers` 0.23. The examples use a later release, which differs
# on some combining marks, so this has a virtual environment of its own.
REQUIREMENTS_tokenisers := tests/models/tokenisers/requirements.txt
STRINGS ?= 2000

.PHONY: test-tokenisers

test-models: test-tokenisers

test-tokenisers: packages-build $(VENV)/tokenisers/ready ## Compare the tokenisers with Hugging Face's (STRINGS=100000)
	@$(MAKE) $(BUILD)/tokenise
	TOKENISE=$(BUILD)/tokenise STRINGS=$(STRINGS) $(VENV)/tokenisers/bin/pytest \
		tests/models/tokenisers/compare.py --config-file=tests/interop/pytest.ini $(ARGS)

$(BUILD)/tokenise: $(call objects,tests/models/tokenisers/*.c) $(PROTO)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(PROTO_LIBS) -o $@
