# The checks of the source: linters, and the tests that need no installed library.

# How deep the model check of the threads' hand-over goes.
export LOOM_MAX_PREEMPTIONS ?= 4

.PHONY: lint unit-tests

lint:
	$(CARGO) fmt --check
	$(CARGO) check --locked
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --all-targets --all-features -- -D warnings
	shellcheck .ci/run scripts/*.sh debian/*inst debian/*rm

unit-tests:
	$(CARGO) test --locked
	$(CARGO) test --locked --features model-check handover_model
