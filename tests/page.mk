# The page at /: its tests in a headless browser, and the checks of its scripts.
PACKAGES_page := chromium curl openssl
PACKAGES_lint-page := eslint node-typescript
REQUIREMENTS_page := tests/page/requirements.txt

.PHONY: test-page check-page lint-page

test-page: packages-build packages-page ## Test the page at / in headless Chromium (ARGS="-k upload")
	@$(MAKE) check-page

check-page: $(BUILD)/gemmd $(VENV)/page/ready
	$(VENV)/page/bin/pytest -c tests/interop/pytest.ini --rootdir . tests/page \
		--binary=$< $(ARGS)

lint: lint-page

# Only Debian's own build of Node looks for Debian's modules by itself.
lint-page: export NODE_PATH := /usr/share/nodejs:/usr/lib/nodejs
lint-page: packages-lint-page
	eslint --format unix --no-eslintrc --config tests/page/eslint.json server/page
	tsc --project tests/page/tsconfig.json
