# The checks of the source: linters, and the tests that need no installed library.

# How deep the model check of the threads' hand-over goes.
export LOOM_MAX_PREEMPTIONS ?= 4

# Debian 12 has no ruff, so both come from PyPI. New versions get a new folder.
RUFF_VERSION := 0.17.8
MYPY_VERSION := 2.5.0
LINTERS := $(WORK)/ruff-$(RUFF_VERSION)-mypy-$(MYPY_VERSION)
SHELL_SCRIPTS = $(shell grep -rlIE '^.!.*\b(ba)?sh$$' .ci benches compat-tests debian examples scripts tools)

.PHONY: lint lint-rust lint-python lint-shell unit-tests mutants fuzz

lint: lint-shell lint-python lint-rust

lint-rust:
	@scripts/need-packages.sh $(BUILD_PACKAGES)
	$(CARGO) fmt --check --all
	$(CARGO) fmt --check --manifest-path fuzz/Cargo.toml
	$(CARGO) check --locked --workspace
	$(CARGO) check --locked --manifest-path fuzz/Cargo.toml --target-dir $(CARGO_TARGET_DIR) --no-default-features
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --workspace --all-targets --all-features -- -D warnings

lint-python: $(LINTERS)/bin/mypy
	$(LINTERS)/bin/ruff check --no-cache --extend-exclude target,vendor
	$(LINTERS)/bin/mypy --cache-dir $(LINTERS)/cache

$(LINTERS)/bin/mypy:
	@scripts/need-packages.sh python3-venv ca-certificates
	$(PYTHON) -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet ruff==$(RUFF_VERSION) mypy==$(MYPY_VERSION)

lint-shell:
	@scripts/need-packages.sh shellcheck
	shellcheck $(sort $(SHELL_SCRIPTS) $(wildcard scripts/*.sh))

unit-tests:
	$(CARGO) test --locked --workspace
	$(CARGO) test --locked -p ibmad-engine --features model-check handover_model

# These two are too slow for CI.
MUTANTS ?= 200
SEED ?= 1
mutants:
	@CARGO='$(CARGO)' scripts/mutants.sh $(WORK) $(MUTANTS) $(SEED)

FUZZ_SECONDS ?= 600
fuzz:
	@CARGO='$(CARGO)' scripts/fuzz.sh $(WORK)/fuzz $(FUZZ_SECONDS) $(or $(ONLY),$(basename $(notdir $(wildcard fuzz/src/bin/*.rs))))
