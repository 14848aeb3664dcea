PYTHON ?= python3
BIN := .venv/bin

.PHONY: chat test format

chat: .venv/installed
	@$(BIN)/safechat chat $(ARGS)

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest $(ARGS)

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# pip must not swallow lines that were piped to `make chat`.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]' < /dev/null
	@touch $@
