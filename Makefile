PYTHON ?= python3
BIN := .venv/bin
PROTOS := $(wildcard proto/minicluster/rpc/*.proto)
# The oldest generator we support: its stubs load on every later protobuf and grpcio.
PROTOC := .venv-proto/bin/python -m grpc_tools.protoc -Iproto

.PHONY: proto

.venv-proto/ready:
	$(PYTHON) -m venv .venv-proto
	.venv-proto/bin/pip install -q grpcio-tools==1.62.3
	touch $@

generate = $(PROTOC) --python_out=$(1) --pyi_out=$(1) $(PROTOS) && \
	$(PROTOC) --grpc_python_out=$(1) $(shell grep -l '^service ' $(PROTOS))

proto: .venv-proto/ready
	$(call generate,.)
