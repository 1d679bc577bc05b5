# Each target sets up a virtual environment of its own on first use.
PYTHON ?= python3

.PHONY: demo test lint docs bench

demo: .venv-demo/ready
	.venv-demo/bin/rankmap demo

test: .venv/ready
	.venv/bin/pytest -q -n auto

lint: .venv/ready
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/ready
	.venv/bin/mkdocs build --strict --quiet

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
