# Two images, `--target server` and `--target client`. Build from the repository's root.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS base
RUN python3 -m venv /opt/qfraud
ENV PATH=/opt/qfraud/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
ENTRYPOINT ["qfraud"]
# A running server or client touches this file every few seconds.
HEALTHCHECK --interval=15s --timeout=10s --start-period=120s \
    CMD find /out/heartbeat -newermt "60 seconds ago" | grep -q .

# PIP_OPTIONS, such as "--index-url URL", shows in the image's history: put no password in it.
FROM base AS wheel
ARG PIP_OPTIONS=
COPY . /source
RUN pip wheel --quiet $PIP_OPTIONS --no-deps --wheel-dir /wheel /source
# The list by itself, so that a change to the code does not install the libraries again.
RUN python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
    </source/pyproject.toml >/dependencies.txt

FROM base AS server
ARG PIP_OPTIONS=
COPY requirements/server.txt /opt/qfraud/
RUN pip install --quiet $PIP_OPTIONS --requirement /opt/qfraud/server.txt
COPY --from=wheel /wheel /opt/qfraud/wheel
RUN pip install --quiet --no-index --no-deps /opt/qfraud/wheel/*.whl
USER 1000:1000

FROM base AS client
ARG PIP_OPTIONS=
ARG TORCH_INDEX=
COPY requirements/all.txt /opt/qfraud/
COPY --from=wheel /dependencies.txt /opt/qfraud/
RUN cd /opt/qfraud \
    && if [ -n "$TORCH_INDEX" ]; then pip install --quiet -c all.txt -i "$TORCH_INDEX" torch; fi \
    && pip install --quiet $PIP_OPTIONS -c all.txt --requirement dependencies.txt
COPY --from=wheel /wheel /opt/qfraud/wheel
COPY deploy/prepare.sh /opt/qfraud/
RUN pip install --quiet --no-index --no-deps /opt/qfraud/wheel/*.whl
# Kernels are compiled once, here. numba reads a cache only if it can write it, hence the volume.
ENV NUMBA_CACHE_DIR=/var/cache/numba
RUN for model in qfnn qae qtgnn; do qfraud demo --rounds 1 --model $model >/dev/null || exit; done \
    && chmod -R a+rwX $NUMBA_CACHE_DIR
VOLUME /var/cache/numba
USER 1000:1000
