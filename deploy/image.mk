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
