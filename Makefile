PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# The tests mostly wait for daemons, so they gain from more workers than there are cores.
JOBS ?= 4

.PHONY: install demo test test-scenarios test-hosts host-images test-installs test-workflows chaos bench lint docs golden constraints clean

install: .venv/installed
	@"$(BIN)/roost" engine install

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable '.[gce,test]'
	"$(BIN)/python" -m compileall -q src
	@touch $@

demo: install
	@if [ -f build/demo/pool.toml ]; then "$(BIN)/roost" down --force -f build/demo/pool.toml; fi
	@rm -rf build/demo && mkdir -p build && cp -r examples build/demo
	@cd build/demo && PATH="$(BIN):$$PATH" sh demo.sh

test: install
	"$(BIN)/pytest" -n $(JOBS) --dist loadfile --no-loadscope-reorder

test-scenarios: install
	"$(BIN)/pytest" -m scenarios -n 6 --dist loadfile --no-loadscope-reorder --timeout 900 $(ARGS)

# Needs root: it makes test hosts in network namespaces.
test-hosts: host-images
	"$(BIN)/pytest" -m hosts -n $(JOBS) --dist loadfile --no-loadscope-reorder --timeout 900 $(ARGS)

host-images: install
	"$(BIN)/python" tests/hosts/images.py

test-installs: install
	"$(BIN)/pytest" -m installs -n 2 --timeout 900 tests/installs

test-workflows: install build/workflows/installed
	"$(BIN)/pytest" -m workflows -n 3 --timeout 900 tests/workflows

# The tools have an environment of their own, so that their versions and roost's do not bind each other.
build/workflows/installed: tests/workflows/requirements.txt
	$(PYTHON) -m venv --clear build/workflows
	build/workflows/bin/pip install --quiet --no-compile --no-deps --requirement $<
	@touch $@

chaos: install
	"$(BIN)/python" -m tests.chaos $(ARGS)

# Reruns the figures of docs/figures.md. ARGS may name some benchmarks.
bench: install
	@"$(BIN)/python" benchmarks/table.py $(ARGS)

lint: .venv/installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# Rewrites the pages that are made from the code.
docs: .venv/installed
	"$(BIN)/python" -m tests.docs.reference

# Rewrites the reviewed output that the tests compare with.
golden: install
	REWRITE_GOLDEN=1 "$(BIN)/pytest" tests/golden tests/render/test_render.py

constraints: .venv/installed
	"$(BIN)/pip" freeze --exclude-editable > constraints.txt

clean:
	rm -rf .venv build dist
