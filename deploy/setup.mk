# What each target needs from the system and from PyPI, and how it gets there.
#
# A target depends on packages-PURPOSE and then calls $(MAKE), because the compiler may not have
# been there when this run read the Makefile.
PACKAGES_build := gcc libc6-dev libgnutls28-dev libjansson-dev libmicrohttpd-dev libuv1-dev libzip-dev zlib1g-dev
PACKAGES_build += ca-certificates libcurl4-gnutls-dev libpcre2-dev libunistring-dev libxxhash-dev
PACKAGES_build += libnghttp2-dev libpq-dev libsqlite3-dev opencl-c-headers protobuf-compiler
PACKAGES_test := check pkg-config
PACKAGES_postgresql := postgresql
# docker-compose imports distutils, which setuptools supplies from Python 3.12 on.
PACKAGES_interop = $(PACKAGES_postgresql) binutils curl openssl docker-compose python3-setuptools
PACKAGES_perf-analyzer := libb64-0d
PACKAGES_python := python3 python3-venv ca-certificates
PACKAGES_arm64 := gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
PACKAGES_install := help2man
PACKAGES_deb := dpkg-dev debhelper
PACKAGES_podman := podman buildah runc uidmap
PACKAGES_test-image := curl mmdebstrap
PACKAGES_test-bare := curl git mmdebstrap
PACKAGES_test-install := curl git lintian systemd
# One version of the clang tools everywhere, since versions format and warn differently.
PACKAGES_lint := clang-format-14 clang-tidy-14 libomp-14-dev shellcheck

REQUIREMENTS_lint := tests/lint-requirements.txt
REQUIREMENTS_interop := tests/interop/requirements.txt
REQUIREMENTS_perf-analyzer := tests/interop/perf-analyzer-requirements.txt
REQUIREMENTS_models := tests/models/requirements.txt
REQUIREMENTS_bench := loadtest/requirements.txt

# AUTO_INSTALL=0 only names the missing packages.
AUTO_INSTALL ?= 1
SYSTEM_PYTHON ?= /usr/bin/python3

packages-%: FORCE
	@AUTO_INSTALL=$(AUTO_INSTALL) deploy/install-packages.sh $(PACKAGES_$*)

# Depend on $(VENV)/PURPOSE/ready to use the programs in $(VENV)/PURPOSE/bin.
VENV := $(BUILD)/venv
.SECONDEXPANSION:
$(VENV)/%/ready: $$(REQUIREMENTS_$$*) | packages-python
	$(SYSTEM_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
