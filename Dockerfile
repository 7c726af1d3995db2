# An image of the release's .deb, for the Helm chart in deploy/kubernetes:
#   scripts/release.sh && docker build --tag reprofarm .
FROM debian:12-slim

COPY build-release/packages/*.deb /tmp/reprofarm.deb
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates python3-jinja2 /tmp/reprofarm.deb \
  && rm -r /var/lib/apt/lists/* /tmp/reprofarm.deb \
  && useradd --uid 7420 --create-home reprofarm

# NVIDIA's container runtime then adds the driver's libcuda and NVML to a container that has a GPU.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts them here instead, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 7420
EXPOSE 7420 7421
ENTRYPOINT ["reprofarm"]
CMD ["local"]
