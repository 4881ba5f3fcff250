PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python
SELECTION := -m "not extended"
QUICKLY := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONPATH="$(CURDIR)/tests/startup"

# uv compiles nothing ahead, so without this each process of a test would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all lint browser warm benchmarks validation

install: .venv/installed

# torch comes first and by itself, so that nothing else picks a build of it.
.venv/has-torch: requirements/torch.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) $(TORCH_OPTIONS) -r requirements/torch.txt
	touch $@

.venv/installed: .venv/has-torch pyproject.toml
	$(PIP) -e ".[calibrate]"
	touch $@

# uv resolves these in seconds, where pip backtracks for many minutes.
# Each old torchtitan gets a folder of its own, since its config parser is tested too.
.venv/installed-for-tests: TORCH_OPTIONS := --no-compile
.venv/installed-for-tests: .venv/has-torch pyproject.toml $(wildcard requirements/*.txt)
	$(PIP) uv
	$(UV) -e ".[calibrate,s3]" -r requirements/dev.txt -r requirements/frameworks.txt
	$(UV) --no-deps -r requirements/no-deps.txt
	for release in $$(grep -v '^#' requirements/side-by-side.txt); do \
	  $(UV) --no-deps --target .venv/side-by-side/$$release $$release || exit 1; \
	done
	touch $@ .venv/installed

# The job in examples/demo.yaml is made up. The save and load times are this machine's.
demo: install
	mkdir -p demo
	$(BIN)/goodput calibrate --path demo --size 128MB --budget 2m -o demo/calibration.json
	$(BIN)/goodput plan examples/demo.yaml --calibration demo/calibration.json \
	  -o demo/plan.json --plot demo/ettr.png
	$(BIN)/goodput export demo/plan.json --to megatron

test: .venv/installed-for-tests
	$(MAKE) --no-print-directory -j 2 lint browser warm
	$(QUICKLY) $(BIN)/pytest -q -n 2 --dist loadfile $(SELECTION)

test-all:
	$(MAKE) --no-print-directory test SELECTION=

# Compiles the kernels and the heaviest imports once, and not in each of pytest's workers.
warm: .venv/installed-for-tests
	$(QUICKLY) $(BIN)/goodput plan --preset frontier-100k --no-levers > /dev/null
	$(QUICKLY) $(BIN)/goodput plan --step-time 5s --mtbf 3h --stall 5m --restart 5m > /dev/null
	$(QUICKLY) $(BIN)/python -c "import streamlit, pandas, scipy.stats, matplotlib.pyplot, torch._dynamo"

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The dashboard's tests drive a real Chromium: the system's, or else Playwright's own.
browser: .venv/installed-for-tests
	@if command -v chromium || command -v chromium-browser || command -v google-chrome; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then \
	  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium; \
	else $(BIN)/playwright install chromium; fi

# A benchmark that misses its target exits 1, and the rest still run.
benchmarks: browser
	missed=0; for name in engine commands dashboard history audit calibration_fit; do \
	  $(BIN)/python -m benchmarks.$$name || missed=1; \
	done; exit $$missed

validation: install
	$(BIN)/python -m benchmarks.validation
