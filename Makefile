PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
SANITIZED := build/sanitize
KERNEL_TESTS := tests/mixture/test_sampler.py tests/io tests/core tests/enhance/test_overlay.py

.PHONY: install demo test sanitize lint docs bench papers clean

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py $(wildcard cython_ext/*.p*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python examples/demo.py demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# Python is not built with AddressSanitizer, so the runtime is preloaded. It needs libstdc++ beside
# it to pass on C++ exceptions. Leaks are ignored, as Python does not free everything on exit.
sanitize: install
	HICSR_SANITIZE=1 CC=gcc $(BIN)/python setup.py --quiet build_ext --force --parallel 2 \
		--build-lib $(SANITIZED) --build-temp $(SANITIZED)/temp
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0 \
		OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tools.sanitize $(SANITIZED) $(KERNEL_TESTS)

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
