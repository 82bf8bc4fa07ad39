# The container image. docs/deploy.md lists the variables.
IMAGE ?= gemmd
BASE ?= debian:bookworm-slim
REVISION = $(shell git describe --always --dirty --abbrev=40 2>/dev/null)

.PHONY: image container-engine

# podman's own format has no HEALTHCHECK.
image: container-engine ## Build the container image with docker or podman
	engine=$$(deploy/image/engine.sh) && BUILDAH_FORMAT=docker $$engine build \
		--build-arg BASE=$(BASE) --build-arg VERSION=$(VERSION) --build-arg REVISION=$(REVISION) \
		$(IMAGE_FLAGS) --tag $(IMAGE) --file deploy/Dockerfile .

container-engine:
	@deploy/image/engine.sh >/dev/null 2>&1 || $(MAKE) packages-podman
