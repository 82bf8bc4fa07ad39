# Formatters and linters, for every language in the tree.
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14
RUFF := $(VENV)/lint/bin/ruff

sources = $(sort $(shell find .ci compute proto server deploy tests loadtest docs -name '$1' 2>/dev/null))
C_FILES = $(call sources,*.[ch]) $(call sources,*.cu) $(call sources,*.cuh)
# clang-format does not know the macros that open and close a kernel.
KERNEL_SOURCES = $(call sources,*.cl)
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
$(foreach isa,$(ISAS) $(MODELLED:=_model),$(eval $(call kernel_tidy_rule,$(isa))))

# The shape of the tree, as docs/architecture.md describes it.
.PHONY: lint-layers

lint: lint-layers
lint-layers:
	@tests/layers.sh $(C_FILES) $(KERNEL_SOURCES)

# Line coverage of the C sources, from all that `make test` runs.
REQUIREMENTS_coverage := tests/coverage-requirements.txt
COVERAGE := $(BUILD)/coverage

# Atomic counters would make the kernels crawl. Without them their threads may lose some counts.
COVERAGE_BUILD = BUILD=$(COVERAGE) CUDA=0 KERNEL_FLAGS=-fprofile-update=single \
	CFLAGS='$(CFLAGS) -O1 --coverage -fprofile-update=atomic' \
	$(foreach shared,VENV PROMETHEUS HAPROXY SCHEMAS,$(shared)=$($(shared)))

.PHONY: coverage coverage-report

coverage: packages-build packages-test packages-interop ## Run the tests and report line coverage, by folder and as HTML
	@mkdir -p $(COVERAGE) && find $(COVERAGE) -name '*.gcda' -delete
	@$(MAKE) $(COVERAGE_BUILD) --keep-going check check-interop; \
		status=$$?; $(MAKE) coverage-report && exit $$status

coverage-report: $(VENV)/coverage/ready
	@mkdir -p $(COVERAGE)/html
	$(VENV)/coverage/bin/gcovr $(COVERAGE)/obj --filter '(compute|proto|server)/' --merge-lines \
		--gcov-ignore-parse-errors negative_hits.warn_once_per_file --gcov-suspicious-hits-threshold 0 \
		--merge-mode-functions merge-use-line-min \
		--csv $(COVERAGE)/files.csv --html-nested $(COVERAGE)/html/index.html
	@awk -F , 'function add(name) { lines[name] += $$2; run[name] += $$3 } \
		NR > 1 { sub("/[^/]*$$", "", $$1); add($$1); add("total") } \
		END { for (name in lines) if (lines[name]) printf "%-24s %5d of %5d lines  %5.1f%%\n", \
			name, run[name], lines[name], 100 * run[name] / lines[name] }' $(COVERAGE)/files.csv | sort
	@echo "Line by line: $(COVERAGE)/html/index.html"

# The compilation database, read off a dry run so that it holds the real commands.
# An editor takes a file's first entry, which for a kernel is that of the best ISA that builds it.
reversed = $(if $1,$(call reversed,$(wordlist 2,$(words $1),$1)) $(firstword $1))

compile_commands.json: FORCE ## Write the compiler's commands for clangd and other editors
	@$(MAKE) --dry-run --always-make $(call objects,$(PORTABLE_FILES)) \
		$(call reversed,$(KERNEL_OBJECTS)) | awk ' \
		function quoted(text) { gsub(/["\\]/, "\\\\&", text); return "\"" text "\"" } \
		/ -c [^ ]+ -o [^ ]+$$/ { printf "%s{\"directory\": %s, \"file\": %s, \"command\": %s}", \
			count++ ? ",\n" : "[\n", quoted("$(CURDIR)"), quoted($$(NF - 2)), quoted($$0) } \
		END { print "\n]"; exit !count }' > $@
