# From the project's root: docker build -f deploy/Dockerfile -t safechat .
FROM python:3.11-slim

# For a smaller image, pass the index of PyTorch's CPU builds: --build-arg PIP_EXTRA_INDEX_URL=...
ARG PIP_EXTRA_INDEX_URL
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY safechat /source/safechat
COPY integrations /source/integrations
COPY adapters /source/adapters
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -r /source

RUN useradd --create-home safechat
USER safechat
RUN safechat download --no-chat && rm -r ~/.cache/huggingface

EXPOSE 8080
ENTRYPOINT ["safechat"]
# It refuses to start without SAFECHAT_API_KEYS.
CMD ["serve", "--host", "0.0.0.0"]
