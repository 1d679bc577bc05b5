# Each target sets up a virtual environment of its own on first use.
PYTHON ?= python3
# The tests run in one process per core. Those of threading ask for more threads themselves.
PYTEST_ENV = OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1

.PHONY: demo test test-oldest test-newest test-install lint docs bench

demo: .venv-demo/ready
	.venv-demo/bin/rankmap demo

test: .venv/ready
	$(PYTEST_ENV) .venv/bin/pytest -q -n auto

test-oldest: VERSIONS = --python 3.11
test-oldest: RESOLUTION = lowest-direct
test-newest: VERSIONS = --python '>=3.13'
test-newest: RESOLUTION = highest
test-oldest test-newest: .venv/ready
	.venv/bin/uv venv --quiet --clear $(VERSIONS) .venv-$@
	.venv/bin/uv pip install --quiet --compile-bytecode --python .venv-$@ \
		--resolution $(RESOLUTION) --editable '.[test]'
	$(PYTEST_ENV) .venv-$@/bin/pytest -q -n auto

test-install: .venv/ready
	.ci/check-install

lint: .venv/ready
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/ready
	NO_MKDOCS_2_WARNING=1 .venv/bin/mkdocs build --strict --quiet

bench: .venv/ready
	.venv/bin/pip install --quiet --editable '.[bench]'
	.venv/bin/python -m benchmarks

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

# torch is large and optional. Its tests run if it is installed in .venv.
.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet uv
	.venv/bin/uv pip install --quiet --compile-bytecode --python .venv --editable '.[test,lint,docs]'
	touch $@
