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
