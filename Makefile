prefix ?= /usr/local
libdir ?= $(prefix)/lib
includedir ?= $(prefix)/include
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR

# The release of the C library whose interface this one offers.
ABI_VERSION := 5.5.65.0
LIBRARY := $(CARGO_TARGET_DIR)/$(if $(CARGO_BUILD_TARGET),$(CARGO_BUILD_TARGET)/)release/libibmad.so
SOURCES := Cargo.toml Cargo.lock build.rs libibmad.map $(shell find src -name '*.rs')
# The tests and the demo use the library as installed here.
WORK := $(abspath $(CARGO_TARGET_DIR))/work
STAGE := $(WORK)/prefix
# Debian's pytest belongs to Debian's Python, whatever else is on PATH.
PYTHON ?= /usr/bin/python3

# How deep the model check of the threads' hand-over goes.
export LOOM_MAX_PREEMPTIONS ?= 4

BUILD_PACKAGES := gcc libc6-dev libibumad3
FABRIC_PACKAGES := ibsim-utils libumad2sim0 opensm infiniband-diags libibnetdisc-dev
GUEST_PACKAGES := qemu-system-x86 cpio iproute2
TEST_PACKAGES := g++ binutils pkg-config shellcheck python3-pytest libibmad-dev libibumad-dev \
	valgrind strace $(GUEST_PACKAGES)

.PHONY: all install stage headers demo test lint unit-tests compat-tests bench clean
.NOTPARALLEL:

all: $(LIBRARY)

# A rule with prerequisites, so that `sudo make install` after `make` needs no cargo.
$(LIBRARY): $(SOURCES)
	$(CARGO) build --release --locked
	@touch $@

install: $(LIBRARY)
	install -d "$(DESTDIR)$(libdir)/pkgconfig" "$(DESTDIR)$(includedir)/infiniband"
	install -m 644 $(LIBRARY) "$(DESTDIR)$(libdir)/libibmad.so.5"
	ln -sf libibmad.so.5 "$(DESTDIR)$(libdir)/libibmad.so"
	install -m 644 include/infiniband/*.h "$(DESTDIR)$(includedir)/infiniband"
	sed -e 's|@prefix@|$(prefix)|' -e 's|@libdir@|$(libdir)|' -e 's|@includedir@|$(includedir)|' \
		-e 's|@version@|$(ABI_VERSION)|' pkgconfig/libibmad.pc.in \
		| install -m 644 /dev/stdin "$(DESTDIR)$(libdir)/pkgconfig/libibmad.pc"

stage:
	@$(MAKE) -s install DESTDIR= prefix=$(STAGE) libdir=$(STAGE)/lib includedir=$(STAGE)/include

headers:
	UPDATE_HEADERS=1 $(CARGO) test --locked headers

demo:
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(FABRIC_PACKAGES)
	@$(MAKE) -s stage
	@scripts/with-fabric.sh 2 3 scripts/demo.sh $(STAGE)

test:
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(FABRIC_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory lint unit-tests compat-tests

lint:
	$(CARGO) fmt --check
	$(CARGO) check --locked
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --all-targets --all-features -- -D warnings
	shellcheck .ci/run scripts/*.sh

unit-tests:
	$(CARGO) test --locked
	$(CARGO) test --locked --features model-check handover_model

# ONLY=expression chooses tests by name.
compat-tests: stage
	IBMAD_WORK=$(WORK) $(PYTHON) -B -m pytest compat-tests $(if $(ONLY),-k '$(ONLY)')

# ONLY=names chooses parts.
bench:
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(FABRIC_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) -s stage
	@IBMAD_WORK=$(WORK) PYTHONPATH=compat-tests $(PYTHON) -B benches/run.py $(ONLY)

clean:
	$(CARGO) clean
