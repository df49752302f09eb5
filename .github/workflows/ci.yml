name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Slurm ${{ matrix.slurm }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { slurm: "24.11", python: "3.10", target: test }
          - { slurm: "20.11", python: "3.11", target: scenarios }
          - { slurm: "22.05", python: "3.12", target: scenarios }
          - { slurm: "26.05", python: "3.13", target: scenarios }
    env:
      SLURMFAULT_SLURM: ${{ matrix.slurm }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Name the image
        id: image
        run: |
          make .venv/installed
          echo "tag=$(.venv/bin/slurmfault build --tag-only)" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v5
        with:
          path: ${{ runner.temp }}/image.tar
          key: ${{ steps.image.outputs.tag }}
      - name: Load or build the image
        run: |
          if [ -e "$RUNNER_TEMP/image.tar" ]; then
            docker load --input "$RUNNER_TEMP/image.tar"
          else
            .venv/bin/slurmfault build
            docker save --output "$RUNNER_TEMP/image.tar" slurmfault
          fi
      - name: Allow the user namespaces that the Ray scenario makes
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test
        run: >-
          make ${{ matrix.target }}
          ARGS="--junitxml=artifacts/junit.xml --slurmfault-artifacts=artifacts/tests"
      - name: Refuse unexplained skips
        run: .venv/bin/python .ci/skips.py artifacts/junit.xml
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: evidence-${{ matrix.slurm }}
          path: artifacts
