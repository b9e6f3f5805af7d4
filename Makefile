PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint docs bench papers clean

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py $(wildcard cython_ext/*.p*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python examples/demo.py demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint cython_ext/*.p*
	$(BIN)/mypy

docs: install
	$(BIN)/python -m docs.reference > docs/commands.md

bench: install
	$(BIN)/python -m benchmarks.enhancer
	$(BIN)/python -m benchmarks.caller
	$(BIN)/python -m benchmarks.contacts
	$(BIN)/python -m benchmarks.paper
	$(BIN)/python -m benchmarks.sampler
	$(BIN)/python -m benchmarks.rivals $(PEERS)
	$(BIN)/python -m benchmarks.speed

papers: install
	$(BIN)/python -m benchmarks.experiments $(DATA) $(PEERS)

clean:
	rm -rf .venv bench build demo *.egg-info cython_ext/*.c hicsr_plugin/*.so
