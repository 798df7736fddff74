PYTHON ?= python3
BIN := .venv/bin
PROTOS := $(wildcard proto/minicluster/rpc/*.proto)
# The oldest generator we support: its stubs load on every later protobuf and grpcio.
PROTOC := .venv-proto/bin/python -m grpc_tools.protoc -Iproto
generate = $(PROTOC) --python_out=$(1) --pyi_out=$(1) $(PROTOS) && \
	$(PROTOC) --grpc_python_out=$(1) $(shell grep -l '^service ' $(PROTOS))

.PHONY: install demo test lint check-proto proto bench soak check-install

install: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

.venv-proto/ready:
	$(PYTHON) -m venv .venv-proto
	.venv-proto/bin/pip install -q grpcio-tools==1.62.3
	touch $@

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" sh scripts/demo.sh

test: lint check-proto
	$(BIN)/pytest -q

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: .venv-proto/ready
	$(call generate,.)

check-proto: .venv-proto/ready
	rm -rf build/proto && mkdir -p build/proto
	$(call generate,build/proto)
	cd build/proto && for stub in minicluster/rpc/*; do \
		cmp $$stub ../../$$stub || { echo "Stale stubs: run make proto."; exit 1; }; done

# For example: make bench ARGS="--only sort --peers DIR"
bench: install
	$(BIN)/python -m compileall -q minicluster am task_runtime shuffle_handler benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

soak: install
	SIMULATED_SEEDS=10000 $(BIN)/pytest -q tests/simulation
	FAULT_RUNS=300 STALL_SECONDS=30 $(BIN)/pytest -q \
		tests/integration/faults/test_random_faults.py tests/integration/faults/test_liveness.py
	SOAK=1 $(BIN)/pytest -q tests/hardening
	VERIFY_SEEDS=20 $(BIN)/pytest -q tests/integration/testing

check-install:
	$(PYTHON) scripts/check_install.py $(ARGS)
