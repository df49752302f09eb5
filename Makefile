# Every target sets up what it needs. SLURM=22.05 picks a version; ARGS go to pytest.
BIN := .venv/bin
ENGINE := scripts/with-engine.sh
PYTEST := $(ENGINE) $(BIN)/pytest -n 2 --dist loadfile
export PYTHON
ifdef SLURM
export SLURMFAULT_SLURM := $(SLURM)
endif

.PHONY: scenarios test lint image cluster-up cluster-down shell status

scenarios: image
	$(PYTEST) scenarios -v -m "not third_party" $(ARGS)

test: lint image
	scripts/test-tools.sh
	$(PYTEST) tests scenarios $(ARGS)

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
