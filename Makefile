PYTHON ?= python3
BIN := .venv/bin

.PHONY: chat test format bench fuzz

chat: .venv/installed
	@$(BIN)/safechat chat $(ARGS)

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest $(ARGS)

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# `safechat bench`, or one of benchmarks/: make bench NAME=server
bench: .venv/installed-dev
	$(if $(NAME),PYTHONPATH=tests $(BIN)/python benchmarks/$(NAME).py,$(BIN)/safechat bench) $(ARGS)

# Not in CI: make fuzz NAME=normalise ARGS=-max_total_time=600
fuzz: .venv/installed-dev
	$(BIN)/pip install -q atheris
	$(BIN)/python fuzz/text.py $(or $(NAME),sentences) -max_total_time=60 $(ARGS)

# pip must not swallow lines that were piped to `make chat`.
.venv/installed .venv/installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.$(if $(findstring -dev,$@),[dev])' < /dev/null
	@touch .venv/installed $@
