PYTHON ?= python3

.PHONY: demo lint test bench

demo: .venv-demo/.installed
	.venv-demo/bin/python sample_project/demo.py

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy --python-version 3.10

test: lint
	.venv/bin/pytest -n 8

# `make bench ONLY="loopback parse" ROUNDS=9` runs some of them, for longer.
bench: .venv/.installed
	.venv/bin/python -m benchmarks $(ONLY) $(if $(ROUNDS),--rounds $(ROUNDS))

.venv-demo/.installed: setup.cfg
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/.installed: setup.cfg
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet uv
	.venv/bin/uv pip install --quiet --python .venv --editable '.[test,lint]' tox-uv
	touch $@
