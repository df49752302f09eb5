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
    steps:
      - uses: actions/checkout@v6
      - name: Allow the user namespaces that the Ray scenario makes
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: ./
        with:
          slurm: ${{ matrix.slurm }}
          python-version: ${{ matrix.python }}
          evidence: artifacts
          command: |
            make ${{ matrix.target }} ARGS=--junitxml=artifacts/junit.xml
            .venv/bin/python .ci/skips.py artifacts/junit.xml
