# Builds the image and runs its own checks. It is not pushed: `make deploy` puts images in your own registry.
name: Worker image

on:
  workflow_dispatch:
  push:
    branches: [main]
    paths: &sources
      - .github/workflows/worker-image.yml
      - .dockerignore
      - Dockerfile.worker
      - handler/**
      - infra/pagefleet.toml
      - pagefleet/**
      - requirements/**
  pull_request:
    paths: *sources

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { model: surya, base: served }
          - { model: paddle, base: embedded }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Free disk space for vLLM's image
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc /opt/hostedtoolcache
      - name: Build
        env:
          MODEL: ${{ matrix.model }}
          BASE: ${{ matrix.base }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: >-
          docker build --platform linux/amd64 --file Dockerfile.worker
          --build-arg MODEL --build-arg BASE --secret id=hf_token,env=HF_TOKEN .
