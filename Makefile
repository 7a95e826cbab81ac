PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The test processes already fill the cores, so idle BLAS threads would only spin.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup
# If the cluster's tests came first, each of its workers would compile everything too.
PYTEST += --no-loadscope-reorder
QUICK_WITHOUT_JIT := (a_class_weight_is or a_loaded_model or values_match or margins_in_any_order)
QUICK_WITHOUT_JIT += and not cccp and not node-kernels
BENCHMARKS := business one_request deployment text code_lists review_loop structure trust explaining
BENCHMARKS += many_classes performance scaling few_labels paper

.PHONY: demo test lint docs bounds coverage bench

demo: $(VENV)/.base
	@$(BIN)/svmtree demo

test: $(VENV)/.test
	$(PYTEST)

bounds: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(PYTEST)

coverage: $(VENV)/.test
	$(PYTEST) --cov --cov-report= --cov-fail-under=0
	NUMBA_DISABLE_JIT=1 $(PYTEST) --cov --cov-append -W ignore::RuntimeWarning -k "$(QUICK_WITHOUT_JIT)"

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build

bench: $(VENV)/.bench
	for script in $(BENCHMARKS); do $(BIN)/python benchmarks/$$script.py || exit; done

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[$*]"
	@touch $@
