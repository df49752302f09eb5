name: slurmfault
description: Run tests on a small cluster of real Slurm, and upload the evidence. See docs/ci.md.

inputs:
  slurm:
    description: The Slurm version.
    default: "24.11"
  command:
    description: A bash command, such as `pytest tests/faults` or `slurmfault run -- make test`.
    default: pytest
  pip:
    description: What to install on the runner beside slurmfault, one requirement on each line.
    default: ""
  python-version:
    description: The runner's Python.
    default: "3.12"
  evidence:
    description: The folder to upload. pytest puts each test's evidence in it.
    default: slurmfault-evidence
  artifact-name:
    description: The upload's name, which no other job may have. By default it has the job and Slurm.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
    - name: Install slurmfault
      id: install
      shell: bash
      env:
        REQUIREMENTS: ${{ inputs.pip }}
        SLURMFAULT_SLURM: ${{ inputs.slurm }}
      run: |
        python -m pip install "$GITHUB_ACTION_PATH"
        mapfile -t requirements < <(grep '[^[:space:]]' <<< "$REQUIREMENTS")
        if [ ${#requirements[@]} -gt 0 ]; then
          python -m pip install -- "${requirements[@]}"
        fi
        tag=$(slurmfault build --tag-only)
        echo "tag=$tag" >> "$GITHUB_OUTPUT"
    - uses: actions/cache/restore@v5
      id: cache
      with:
        path: ${{ runner.temp }}/slurmfault-image.tar
        key: ${{ steps.install.outputs.tag }}-${{ runner.arch }}
    - name: Load or build the image
      shell: bash
      env:
        SLURMFAULT_SLURM: ${{ inputs.slurm }}
      run: |
        archive=$RUNNER_TEMP/slurmfault-image.tar
        if [ -e "$archive" ]; then
          docker load --quiet --input "$archive"
        fi
        slurmfault build
        if [ ! -e "$archive" ]; then
          docker save --output "$archive" slurmfault  # with its layers' tags
        fi
    # Before the tests, so that a failure does not cost the next run a build.
    - uses: actions/cache/save@v5
      if: ${{ steps.cache.outputs.cache-hit != 'true' }}
      with:
        path: ${{ runner.temp }}/slurmfault-image.tar
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - name: Test
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        EVIDENCE: ${{ inputs.evidence }}
        SLURMFAULT_SLURM: ${{ inputs.slurm }}
      run: |
        mkdir -p -- "$EVIDENCE"
        option=$(python -c 'import os, shlex; print(shlex.quote(os.path.abspath(os.environ["EVIDENCE"])))')
        export PYTEST_ADDOPTS="${PYTEST_ADDOPTS:-} --slurmfault-artifacts=$option"
        bash -eo pipefail -c "$COMMAND"
    - uses: actions/upload-artifact@v7
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.artifact-name || format('evidence-{0}-{1}', github.job, inputs.slurm) }}
        path: ${{ inputs.evidence }}
        if-no-files-found: ignore
