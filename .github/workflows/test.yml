name: Test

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
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements/*.txt
      - name: Free disk space for torch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Install pdftotext, which checks the searchable PDFs
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends poppler-utils
      - name: Install actionlint
        run: |
          echo "$HOME/.local/bin" >> "$GITHUB_PATH"
          GOBIN="$HOME/.local/bin" go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
      - name: Install veraPDF, which checks the PDF/A files
        run: |
          "$CONDA/bin/conda" create --quiet --yes --prefix "$RUNNER_TEMP/verapdf" --override-channels --channel conda-forge verapdf
      # Last on the PATH, since that folder also has its own openssl and other tools.
      - run: PATH="$PATH:$RUNNER_TEMP/verapdf/bin" make test
