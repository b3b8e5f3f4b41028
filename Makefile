PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
WITH_DATA = $(if $(DATA),--data "$(patsubst ~/%,$(HOME)/%,$(DATA))")

.PHONY: demo run test accept papers studies generator field bench scale soak

demo: .venv/current
	@$(BIN)/floodwall watch --demo

run: .venv/current
	@$(BIN)/floodwall run $(WITH_DATA)

test: .venv/current
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

# The full-size runs behind docs/results.md. They need FLOODWALL_TEST_DATA.
accept: .venv/current
	$(BIN)/pytest -m accept -s

# DATA is the folder of public data that docs/results.md describes.
papers studies generator: .venv/installed
	$(if $(DATA),ln -sfn "$$(cd "$(DATA)" && pwd)" experiments/data)
	$(BIN)/floodwall init . > /dev/null
	$(BIN)/dvc repro experiments/dvc.yaml:$@

# After `make run`. It needs Debian's fastnetmon, which it runs in a network namespace with only loopback.
field: .venv/current
	$(BIN)/python -m experiments.field "$(DATA)"

# docs/scale.md describes these. The first needs Debian's softflowd and fastnetmon. ARGS="--size 0.1" makes a trial.
bench: .venv/peers
	$(BIN)/python -m benchmarks ratios commands $(WITH_DATA) $(ARGS)

scale soak: .venv/installed
	$(BIN)/python -m benchmarks $@ $(if $(filter scale,$@),baselines day) $(WITH_DATA) $(ARGS)

# Numba's cache notices a change to a kernel's own file, but not to one that it calls.
.venv/current: .venv/installed $(shell grep -rlE '@(compiled|njit)' src --include='*.py')
	@find src -name '*.nb[ic]' -delete
	@touch $@

.venv/peers: .venv/current
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[bench]'
	touch $@

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

# An environment belongs to one version of Python.
.venv/pyvenv.cfg: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(shell cat $<)."))' \
	  || { echo "Floodwall needs Python $(shell cat $<). Install it, or give its path as PYTHON=."; exit 1; }
	$(PYTHON) -m venv --clear .venv
