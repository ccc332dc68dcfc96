# The differential test of compat-tests/generated, by hand. test_generated.py runs its first seeds in CI.

GENERATED = IBMAD_WORK=$(WORK) PYTHONPATH=compat-tests $(PYTHON) -B -m generated
PROGRAMS ?= 200000
FIRST_SEED ?= 0

.PHONY: generated generated-replay

generated: stage
	$(GENERATED) --first $(FIRST_SEED) --count $(PROGRAMS)

# A failure of the search prints the PROGRAM to give here. This shows what each library did with it.
generated-replay: stage
	@$(GENERATED) --replay '$(PROGRAM)'
