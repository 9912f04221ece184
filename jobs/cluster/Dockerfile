# The image of rayjob.yaml's pods. In the repository's root:
#   docker build --platform linux/amd64 --file jobs/cluster/Dockerfile --tag YOUR-REGISTRY/raymt:1 .
# PyTorch's wheels bring CUDA, and the node brings the driver. This base has the Python.h that Triton needs.
FROM python:3.11-slim-bookworm

# Triton and the C kernels need a compiler. KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

# No virtual environment: KubeRay may start Ray from a login shell, which resets PATH.
COPY jobs/cluster/requirements.lock /tmp/
RUN pip install --no-cache-dir --no-deps --requirement /tmp/requirements.lock
COPY . /opt/raymt
RUN pip install --no-cache-dir --no-deps --no-build-isolation /opt/raymt

# GKE mounts the driver in /usr/local/nvidia. Elsewhere, NVIDIA's container toolkit puts it on the usual path.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64

RUN useradd --create-home --uid 1000 raymt
USER 1000
WORKDIR /home/raymt
# Unless its home holds this file, Ray's head asks three clouds' metadata services where it is, statistics on or off.
RUN echo "cluster_name: raymt" > ray_bootstrap_config.yaml
