# Other processors, older systems and older compilers.

PROCESSORS ?= arm64 s390x ppc64el i386
CI_PROCESSORS := arm64 s390x
OLD_GLIBC := $(abspath $(CARGO_TARGET_DIR))/glibc-2.28

TEST_PACKAGES += mmdebstrap mount

.PHONY: cross-tools cross-tests old-glibc old-glibc-tests toolchains

# cross-tools and cross-tests need root. ONLY=expression chooses tests by name.
cross-tools:
	@CARGO='$(CARGO)' scripts/cross.sh $(WORK) tools $(PROCESSORS)

cross-tests: cross-tools
	@ONLY='$(ONLY)' scripts/cross.sh $(WORK) fake-tests $(PROCESSORS)

# With GOAL=install, old-glibc takes the variables of `make install`.
old-glibc:
	@scripts/old-glibc.sh $(OLD_GLIBC) $(MAKE) --no-print-directory CARGO_TARGET_DIR=$(OLD_GLIBC) $(GOAL)

# In CI, a missing micromamba is a failure.
old-glibc-tests:
ifeq ($(CI)$(shell command -v micromamba),)
	@echo 'LEFT OUT, because micromamba is not on PATH: the build and the tests on glibc 2.28.'
else
	@$(MAKE) --no-print-directory old-glibc GOAL=fake-tests MORE_TESTS=compat-tests/old_glibc.py
endif

toolchains:
	@scripts/need-packages.sh $(BUILD_PACKAGES) gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	@scripts/other-toolchains.sh $(WORK)
