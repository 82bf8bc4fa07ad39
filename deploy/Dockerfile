# gemmd and the libraries it loads, on an empty file system. Build from the repository's root.
ARG BASE=debian:bookworm-slim
ARG CUDA_TOOLKIT=docker.io/nvidia/cuda:13.0.1-devel-ubuntu22.04

FROM $BASE AS build
WORKDIR /src
COPY deploy/install-packages.sh deploy/setup.mk deploy/
RUN deploy/install-packages.sh make && make -f deploy/setup.mk --eval FORCE: packages-build
COPY . .
RUN make CUDA=0 && deploy/image/collect.sh build/gemmd /image
# When all layers come from its cache, podman keeps their old labels. This makes each revision's new.
ARG REVISION=unknown
RUN mkdir -p /image/usr/share/gemmd && echo "$REVISION" > /image/usr/share/gemmd/revision

FROM scratch AS cpu
COPY --from=build /image/ /
# make image adds the version and the revision.
LABEL org.opencontainers.image.title=gemmd \
      org.opencontainers.image.description="Models and matrix products over HTTP" \
      org.opencontainers.image.licenses=MIT
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# A variable and not a flag, so that the health check reads it too.
ENV GEMMD_LISTEN=0.0.0.0:8000
ENV GEMMD_DATA_DIR=/data
ENV HF_HOME=/data/huggingface
EXPOSE 8000
VOLUME /data
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["/usr/bin/gemmd", "--health-check"]
ENTRYPOINT ["/usr/bin/gemmd"]

FROM $CUDA_TOOLKIT AS toolkit

FROM build AS build-cuda
COPY --from=toolkit /usr/local/cuda/ /usr/local/cuda/
# The driver, which the container engine brings, loads these parts of the C library.
RUN deploy/install-packages.sh g++ && make CUDA=1 && deploy/image/collect.sh build/gemmd /image && \
    cp --parents --dereference /lib/*/libdl.so.2 /lib/*/librt.so.1 /lib/*/libpthread.so.0 /image

FROM cpu AS cuda
COPY --from=build-cuda /image/ /
ENV NVIDIA_VISIBLE_DEVICES=all
ENV NVIDIA_DRIVER_CAPABILITIES=compute

# What a build without --target gives.
FROM cpu
