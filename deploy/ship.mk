# Installing from source, and the Debian package, which is made of the same files.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
DEB_TREE = $(BUILD)/deb/gemmd

.PHONY: install install-files uninstall deb

install: packages-build packages-install ## Install gemmd, its manual and its unit (PREFIX, DESTDIR)
	@$(MAKE) install-files

install-files: $(BUILD)/gemmd $(BUILD)/gemmd.1
	install -D $(BUILD)/gemmd '$(DESTDIR)$(BINDIR)/gemmd'
	install -D -m 644 $(BUILD)/gemmd.1 '$(DESTDIR)$(MANDIR)/man1/gemmd.1'
	sed 's|@BINDIR@|$(BINDIR)|' deploy/gemmd.service.in | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)/gemmd.service'

uninstall: ## Remove what install put there
	rm -f '$(DESTDIR)$(BINDIR)/gemmd' '$(DESTDIR)$(MANDIR)/man1/gemmd.1' \
		'$(DESTDIR)$(UNITDIR)/gemmd.service'

$(BUILD)/gemmd.1: $(BUILD)/gemmd deploy/gemmd.h2m
	help2man --no-info --include deploy/gemmd.h2m --output $@ $<

# debhelper wants debian/ at the top of a tree, so it gets one that holds the installed files.
# It finds the unit in debian/, and knows where this release keeps units.
deb: packages-build packages-install packages-deb ## Build a Debian package in build/deb/
	rm -rf $(BUILD)/deb
	@$(MAKE) install-files CUDA=0 DESTDIR=$(DEB_TREE) PREFIX=/usr UNITDIR=/debian
	cp deploy/debian/* $(DEB_TREE)/debian/
	cp LICENSE $(DEB_TREE)/debian/copyright
	printf 'gemmd (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' \
		$(VERSION) $(VERSION) "$$(sed -n 's/^Maintainer: //p' deploy/debian/control)" \
		"$$(git log -1 --format=%cD 2>/dev/null || date -R)" > $(DEB_TREE)/debian/changelog
	cd $(DEB_TREE) && MAKEFLAGS= DEB_BUILD_OPTIONS=noautodbgsym dpkg-buildpackage -b -uc -nc

# The container image. docs/deploy.md lists the variables.
IMAGE ?= gemmd
IMAGE_TARGET ?= cpu
BASE ?= debian:bookworm-slim
REVISION = $(shell git describe --always --dirty --abbrev=40 2>/dev/null)

.PHONY: image container-engine

# podman's own format has no HEALTHCHECK, and its cache overlooks a build argument in a LABEL.
image: container-engine ## Build the container image with docker or podman
	engine=$$(deploy/image/engine.sh) && BUILDAH_FORMAT=docker $$engine build \
		--label org.opencontainers.image.version=$(VERSION) \
		--label org.opencontainers.image.revision=$(REVISION) \
		--build-arg BASE=$(BASE) --build-arg REVISION=$(REVISION) $(IMAGE_FLAGS) \
		--target $(IMAGE_TARGET) --tag $(IMAGE) --file deploy/Dockerfile .

container-engine:
	@deploy/image/engine.sh >/dev/null 2>&1 || $(MAKE) packages-podman
