# Needs only Python 3.11+ and make. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
EXTRAS := lstm,cluster,sql,delta,dev
# Python compiles the modules that it imports, which are few of those installed, and keeps them.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt
# The commit or tag that the benchmarks set beside this code: by default, the last to set the version.
PEER ?= $(shell git log -1 --format=%h -G'^__version__ =' -- gamepay_cli/__init__.py 2>/dev/null)
RELEASE := .venv/release/bin/python
HAS_PEER := .venv/release/.peer-$(subst /,-,$(PEER))
# Idle BLAS threads spin, and would take time from the other worker.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: demo test test-slow test-lowest lint wheel-test bench bench-paper docs clean

demo: .venv/.product  ## A tour of the commands on made-up games, and a report
	$(BIN)/python demo.py

test: .venv/.dev  ## Set GAMEPAY_REAL_DATA to check the public data sets too
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev  ## The manual's commands, a month of nights, killed runs and the like
	$(PYTEST) -m slow

test-lowest:  ## The quick tests, with the lowest version of each library that pyproject.toml allows
	$(PYTHON) -m venv --clear .venv/lowest
	grep -oE '"[][a-z0-9-]+>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' \
		> .venv/lowest/versions.txt
	.venv/lowest/bin/pip install --quiet -c .venv/lowest/versions.txt -e ".[$(EXTRAS)]"
	$(subst $(BIN),.venv/lowest/bin,$(PYTEST)) -m "not slow"

lint: .venv/.dev  ## Style, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-test: .venv/.dev  ## Install a wheel elsewhere, and use it from an empty folder
	PYTHON=$(BIN)/python sh tests/install.sh wheel

bench: .venv/.bench $(HAS_PEER)  ## Every benchmark but the one at the paper's size, or NAMES="pipeline nightly"
	$(BIN)/python -m benchmarks --release $(RELEASE) $(NAMES)

bench-paper: .venv/.bench $(HAS_PEER)  ## 7.6M players; needs 16 GiB of memory and 40 GB of disk
	$(BIN)/python -m benchmarks.scale --paper --release $(RELEASE)

docs: .venv/.dev  ## Write the commands into docs/reference.md again, from their help
	$(BIN)/python -m tests.commands

clean:
	rm -rf .venv demo build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/.dev: .venv/.product
	$(INSTALL) -e ".[$(EXTRAS)]"
	touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) -e ".[bench]"
	USER=$${USER:-builder} $(INSTALL) xlearn || echo "xLearn did not build; modern-fm stands in."
	touch $@

.venv/release/.peer-%:
	$(PYTHON) -m venv --clear .venv/release
	git archive --prefix=source/ -o .venv/release/source.tar $(PEER)
	tar -xf .venv/release/source.tar -C .venv/release
	cd .venv/release/source && ../bin/pip install --quiet -c constraints.txt .
	touch $@
