name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"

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
          - { slurm: "23.11", python: "3.12", target: scenarios }
          - { slurm: "25.11", python: "3.13", target: scenarios }
          - { slurm: "26.05", python: "3.13", target: scenarios }
    steps:
      - uses: actions/checkout@v6
      - name: Allow the user namespaces that Ray and Apptainer make
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: ./
        with:
          slurm: ${{ matrix.slurm }}
          python-version: ${{ matrix.python }}
          evidence: artifacts
          command: |
            make ${{ matrix.target }} ARGS=--junitxml=artifacts/junit.xml
            .venv/bin/python .ci/skips.py artifacts/junit.xml

  heavy:
    if: ${{ github.event_name == 'schedule' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v6
      - name: Allow the user namespaces that Ray and Apptainer make
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: ./
        with:
          evidence: artifacts
          command: |
            make heavy ARGS=--junitxml=artifacts/junit.xml
            .venv/bin/python .ci/skips.py artifacts/junit.xml
