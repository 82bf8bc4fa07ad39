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
