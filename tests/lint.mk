# Formatters and linters, for every language in the tree.
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14
RUFF := $(VENV)/lint/bin/ruff

sources = $(sort $(shell find .ci compute proto server deploy tests loadtest docs -name '$1' 2>/dev/null))
C_FILES = $(call sources,*.[ch]) $(call sources,*.cu) $(call sources,*.cuh)
PORTABLE_FILES := $(filter-out compute/cpu/kernels/% compute/cpu/extensions/%,$(call sources,*.c))

.PHONY: format lint lint-format lint-tidy lint-python lint-shell

format: packages-lint $(VENV)/lint/ready ## Format all C and Python in place
	$(CLANG_FORMAT) -i $(C_FILES)
	$(RUFF) check --quiet --select I --fix
	$(RUFF) format --quiet

lint: packages-build packages-test packages-lint ## Run clang-format, clang-tidy, ruff, mypy and shellcheck
	@$(MAKE) --keep-going --output-sync lint-format lint-shell lint-python lint-tidy

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-shell:
	shellcheck .ci/run $(call sources,*.sh)

lint-python: $(VENV)/lint/ready
	$(RUFF) check --quiet
	$(RUFF) format --quiet --diff
	$(VENV)/lint/bin/mypy $(filter-out tests/%,$(call sources,*.py))

# A stamp depends on the file's object, so it is redone when a header or a flag changes.
lint-tidy: $(PORTABLE_FILES:%.c=$(BUILD)/obj/%.tidy) $(KERNEL_OBJECTS:.o=.tidy) | $(KERNEL_OBJECTS)

# $(call tidy,SOURCE,FLAGS). Even a clean run counts the warnings in system headers aloud.
tidy = @$(CLANG_TIDY) --quiet $1 -- $(PROJECT_FLAGS) $2 > $@ 2>&1 || { cat $@; false; }

$(PORTABLE_FILES:%.c=$(BUILD)/obj/%.tidy): %.tidy: %.o .clang-tidy
	$(call tidy,$(@:$(BUILD)/obj/%.tidy=%.c))

define kernel_tidy_rule
$(BUILD)/obj/$1/%.tidy: $(BUILD)/obj/$1/%.o .clang-tidy
	$$(call tidy,$$*.c,$$(call isa_flags,$1))
endef
$(foreach isa,$(ISAS),$(eval $(call kernel_tidy_rule,$(isa))))
