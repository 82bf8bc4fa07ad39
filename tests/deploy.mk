# Tests of what is shipped, with the real tools. The scripts are in tests/deploy/.
.PHONY: test-image test-install test-bare

# The build and the tests use the host's network, as a bridge cannot be had everywhere.
test-image: container-engine packages-test-image ## Build the image and test it in a container
	tests/deploy/engine.sh
	base=$$(deploy/image/base.sh $(BASE)) && \
		$(MAKE) image BASE=$$base IMAGE=$(IMAGE)-test IMAGE_FLAGS='--network host $(IMAGE_FLAGS)'
	tests/deploy/image.sh $(IMAGE)-test $(VERSION) '$(REVISION)'

test-install: deb packages-test-install ## Test the .deb, and make install in a clone of HEAD
	tests/deploy/deb.sh $(BUILD)/deb/gemmd_*.deb
	+tests/deploy/install.sh $(BUILD)

test-bare: packages-test-bare ## Follow the README in a bare Debian 12 (as root; slow)
	tests/deploy/bare.sh
