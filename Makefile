PYTHON ?= python3
VENV ?= .venv
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := $(VENV)/$(SCRIPTS)

.PHONY: demo test lint bench sbom

demo: $(VENV)/.installed
	$(BIN)/stainsvc demo

# The test processes fill the cores already, so idle library threads must not spin.
test: export OPENBLAS_NUM_THREADS = 1
test: export OMP_WAIT_POLICY = PASSIVE
test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.run $(ARGS)

# Two new environments, so that neither the tool nor pip is listed as part of the product.
sbom:
	$(PYTHON) -m venv --clear $(VENV)-sbom
	$(PYTHON) -m venv --without-pip $(VENV)-sbom/product
	$(VENV)-sbom/$(SCRIPTS)/python -m pip install --quiet cyclonedx-bom==7.5.0
	$(VENV)-sbom/$(SCRIPTS)/python -m pip --python $(VENV)-sbom/product install --quiet --no-compile \
		--constraint constraints.txt ".$(if $(EXTRAS),[$(EXTRAS)])"
	$(VENV)-sbom/$(SCRIPTS)/python deploy/sbom.py $(VENV)-sbom/product dist/stainsvc.cdx.json

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
# Libraries that ours are compared with. Their dependencies are not needed, and some would clash.
	$(BIN)/python -m pip install --quiet --no-deps lpips==0.1.4 piq==0.8.0
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --upgrade --target $(VENV)/oracles \
		torchstain==1.4.1 staintools==2.1.2 tiatoolbox==2.1.3
	touch $@
