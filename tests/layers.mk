# The shape of the tree, as docs/architecture.md describes it.
.PHONY: lint-layers

lint: lint-layers
lint-layers:
	@tests/layers.sh $(C_FILES)
