name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # Debian, whose chromium is a plain package; Ubuntu's is a snap.
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/huggingface/hub
            ~/.cache/safechat/compiled
          key: models-${{ hashFiles('adapters/*/config.json') }}
      - run: .ci/run
        env:
          # Set this repository variable to the index of PyTorch's CPU builds, and save 3 GB.
          PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }}
