# Every target sets up what it needs. SLURM=22.05 picks a version; ARGS go to pytest.
BIN := .venv/bin
ENGINE := scripts/with-engine.sh
WORKERS := 3
CORE := huge_env stale_nfs_handle oom_kill stripped_path missing_proc
# What `make scenarios` runs. It must take under five minutes from nothing, so the list does not grow.
QUICK := $(CORE) controller_stall empty_log leak_after_resume missing_metrics node_loss preemption \
	stuck_pending time_limit upload_failure
ENGINE_TESTS := tests/cluster/test_command_line.py tests/cluster/test_interruptions.py \
    tests/cluster/test_unlimited_engine.py tests/software/test_volumes.py -k "not git_url"
PYTEST := $(ENGINE) $(BIN)/pytest -n $(WORKERS) --dist worksteal
export PYTHON
# Without its caches, pytest takes seconds to rewrite its plugins in each process.
unexport PYTHONDONTWRITEBYTECODE
ifdef SLURM
export SLURMFAULT_SLURM := $(SLURM)
endif

.PHONY: scenarios core test test-quick heavy docs verdicts diagnoses test-podman test-cgroup-v2 matrix soak bench login-tool lint image cluster-up cluster-down shell status

# These mostly wait for Slurm, so there can be many more workers than cores.
scenarios: image
	$(ENGINE) $(BIN)/pytest -n 6 --dist worksteal $(addprefix scenarios/,$(sort $(QUICK))) -v -m "not third_party" $(ARGS)

core: image
	$(PYTEST) $(addprefix scenarios/,$(CORE)) $(ARGS)

test: lint image
	scripts/test-tools.sh
	$(PYTEST) tests scenarios $(ARGS)

# The tests that need no engine.
test-quick: .venv/installed
	scripts/test-tools.sh
	DOCKER_HOST=unix:///nowhere $(BIN)/pytest -n $(WORKERS) --dist worksteal -q -m "not engine and not heavy" tests $(ARGS)

docs: .venv/installed
	$(BIN)/python -m scripts.manual artifacts/manual
	@echo "The manual is at artifacts/manual/index.html."

# pyproject.toml leaves these out of every other run.
heavy: image
	$(PYTEST) tests scenarios -m heavy $(ARGS)

# The table of truth against verdict. See docs/verdicts.md.
verdicts: image
	$(ENGINE) $(BIN)/python -m tests.generated.measure $(ARGS)

# `diagnose --job` after each scenario. See docs/diagnose.md.
diagnoses: image
	PYTHONPATH=. $(PYTEST) -p tests.support.after_scenarios scenarios $(ARGS)

matrix: .venv/installed
	$(ENGINE) $(BIN)/python scripts/matrix.py -n $(WORKERS) $(ARGS)

soak: image
	$(ENGINE) $(BIN)/python scripts/soak.py $(ARGS)

bench: image
	for benchmark in benchmarks/[a-z]*.py; do $(ENGINE) $(BIN)/python $$benchmark || exit; done

# See docs/hosts.md. Here ARGS take the place of these tests.
test-podman: .venv/installed
	scripts/test-podman.sh -n $(WORKERS) -rs $(or $(ARGS),$(addprefix scenarios/,$(CORE) preemption) $(ENGINE_TESTS))

# In a QEMU guest; see docs/hosts.md. Here ARGS take the place of the core scenarios.
test-cgroup-v2: image
	scripts/guest-tools.sh
	$(ENGINE) $(BIN)/python tests/guest/run.py -v $(or $(ARGS),$(addprefix scenarios/,$(CORE)))

# One file for login nodes. See docs/diagnose.md.
login-tool: .venv/installed
	$(BIN)/python scripts/login_tool.py dist/slurmfault

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

image: .venv/installed
	$(ENGINE) $(BIN)/slurmfault build

cluster-up: .venv/installed
	$(ENGINE) $(BIN)/slurmfault up

cluster-down: .venv/installed
	$(ENGINE) $(BIN)/slurmfault down

shell status: .venv/installed
	$(ENGINE) $(BIN)/slurmfault $@

.venv/installed: pyproject.toml
	scripts/make-venv.sh
	touch $@
