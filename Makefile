PYTHON ?= python3
VENV ?= .venv
INSTALL = $(VENV)/bin/python -m pip install --disable-pip-version-check -c constraints.txt

.PHONY: demo test

demo: $(VENV)/.qgt-installed
	$(VENV)/bin/qgt train examples/bands.toml
	@echo 'Do its circuits matter? Ask: $(VENV)/bin/qgt audit runs/tiny-bands'

test: $(VENV)/bin/tox
	$(VENV)/bin/tox run-parallel --parallel 2 --parallel-no-spinner

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("qgt needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.qgt-installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) -e .
	@touch $@

$(VENV)/bin/tox: constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) tox
	@touch $@
