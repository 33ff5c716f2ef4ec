# Two images:
#   docker build --target serving  -t whyrec-serving  .
#   docker build --target training -t whyrec-training .
# docs/deployment.md explains the build arguments.

# Any Linux image with Python 3.11 or later, its venv module and a shell.
ARG BASE_IMAGE=python:3.11-slim

# hadolint ignore=DL3006
FROM ${BASE_IMAGE} AS runtime
ENV PATH=/opt/whyrec/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp USER=whyrec
# A new named volume takes its owner from the folder that it covers.
RUN install -d -o 10001 -g 10001 /artifacts
WORKDIR /
ENTRYPOINT ["whyrec"]


# Dependencies come before the source, so that a change to the code rebuilds only the last step.
FROM runtime AS serving-packages
WORKDIR /src
COPY pyproject.toml constraints.txt deploy/requirements.py ./
RUN python3 -m venv /opt/whyrec \
    && python requirements.py s3 > requirements.txt \
    && pip install --no-cache-dir -c constraints.txt -r requirements.txt


FROM serving-packages AS training-packages
# The index of PyTorch's CPU build, or of one CUDA release. Empty takes the build on PyPI, for CUDA.
ARG TORCH_INDEX_URL=""
RUN python requirements.py train > requirements.txt \
    && grep '^torch' requirements.txt > torch.txt \
    && pip install --no-cache-dir ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} \
        -c constraints.txt -r torch.txt \
    && pip install --no-cache-dir -c constraints.txt -r requirements.txt


FROM serving-packages AS code
# app/ and training/ install as whyrec.app and whyrec.training.
COPY README.md ./
COPY src src
COPY training training
COPY app app
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels . \
    && pip install --no-cache-dir --no-deps --prefix /code /wheels/*.whl


FROM runtime AS training
# GKE mounts the node's NVIDIA driver here, and leaves it to the image to look for it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=training-packages /opt/whyrec /opt/whyrec
COPY --from=code /code /opt/whyrec
USER 10001:10001
CMD ["train", "/data", "--out", "/artifacts"]


FROM runtime AS serving
COPY --from=serving-packages /opt/whyrec /opt/whyrec
COPY --from=code /code /opt/whyrec
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["serve", "--artifacts", "/artifacts", "--host", "0.0.0.0"]
