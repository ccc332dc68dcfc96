prefix ?= /usr/local
libdir ?= $(prefix)/lib
includedir ?= $(prefix)/include
mandir ?= $(prefix)/share/man
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR

VERSION := $(firstword $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml))
# The release of the C library whose interface this one offers.
ABI_VERSION := 5.5.65.0
BUILT := $(CARGO_TARGET_DIR)/$(if $(CARGO_BUILD_TARGET),$(CARGO_BUILD_TARGET)/)release
LIBRARY := $(BUILT)/libibmad.so
ARCHIVE := $(BUILT)/static/libibmad.a
SOURCES := Cargo.toml Cargo.lock build.rs libibmad.map $(shell find src crates/ibmad-engine -name Cargo.toml -o -name '*.rs')
HEADERS := $(wildcard include/infiniband/*.h)
DIST := $(abspath $(CARGO_TARGET_DIR))/dist
RELEASE := libibmad-rs-$(VERSION)
# The tests and the demo use the library as installed here.
WORK := $(abspath $(CARGO_TARGET_DIR))/work
STAGE := $(WORK)/prefix
# Debian's pytest belongs to Debian's Python, whatever else is on PATH.
PYTHON ?= /usr/bin/python3

# In a cross build, the linker that cargo was given is the target's C compiler.
ifeq ($(origin CC),default)
CC := $(or $($(shell echo 'CARGO_TARGET_$(CARGO_BUILD_TARGET)_LINKER' | tr 'a-z.-' 'A-Z__')),cc)
endif
# For the little that is written in C. A distribution's own flags take their place.
CPPFLAGS ?= -D_FORTIFY_SOURCE=2
CFLAGS ?= -O2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now,--build-id
binutil = "$$($(CC) -print-prog-name=$1)"

BUILD_PACKAGES := gcc libc6-dev libibumad3
FABRIC_PACKAGES := ibsim-utils libumad2sim0 opensm infiniband-diags libibnetdisc-dev
TEST_PACKAGES := g++ binutils pkg-config shellcheck python3-pytest libibmad-dev libibumad-dev \
	valgrind strace tshark logrotate mstflint

TESTS := compat-tests
FAKE_TESTS := abi arguments binaries faults parity programs scenarios transcripts watching
TEST_PATH ?= $(PATH)
PYTEST = PATH="$(TEST_PATH)" IBMAD_WORK=$(WORK) $(PYTHON) -B -m pytest $(if $(ONLY),-k '$(ONLY)')
LANES = MAKE='$(MAKE)' scripts/lanes.sh $(WORK)/logs

absolute = $(if $(filter /%,$(firstword $1)/),$1,$(CURDIR)/$1)

.PHONY: all install uninstall stage headers demo test quick compat-tests main-tests fake-tests bench clean
.NOTPARALLEL:

all: $(LIBRARY) $(ARCHIVE)

include $(sort $(wildcard make/*.mk))

# A rule with prerequisites, so that `sudo make install` after `make` needs no cargo.
# The pattern tells make that one run gives both files. CRATE_FLAGS go to rustc for the C layer alone.
%/libibmad.so %/libibmad.a: $(SOURCES)
	scripts/with-release-flags.sh $(CARGO) rustc --release --locked -p libibmad --lib --crate-type cdylib,staticlib -- $(CRATE_FLAGS)
	@touch $*/libibmad.so $*/libibmad.a

# One object, in which all but the public names are local, so that it links beside another copy of
# Rust's runtime. These are weak: with the C library's many objects, a program may define some itself.
$(ARCHIVE): $(BUILT)/libibmad.a src/static_dlsym.c
	mkdir -p $(@D)
	sed -n 's/^[[:space:]]*\([[:alnum:]_]*\);$$/\1/p' libibmad.map > $(@D)/public
	$(CC) -Wall -Wextra $(CPPFLAGS) $(CFLAGS) -fPIC -fno-lto -c src/static_dlsym.c -o $(@D)/dlsym.o
	$(call binutil,ld) -r --force-group-allocation --gc-sections --wrap=dlsym $$(sed 's/^/-u /' $(@D)/public) \
		$(@D)/dlsym.o $< -o $(@D)/libibmad.o
	$(call binutil,objcopy) --keep-global-symbols=$(@D)/public --weaken-symbols=$(@D)/public \
		--strip-debug -R .llvmbc -R .llvmcmd $(@D)/libibmad.o
	$(call binutil,ar) rcsD $@ $(@D)/libibmad.o

install: $(LIBRARY) $(ARCHIVE)
	install -d "$(DESTDIR)$(libdir)/pkgconfig" "$(DESTDIR)$(includedir)/infiniband"
	install -m 644 $(LIBRARY) "$(DESTDIR)$(libdir)/libibmad.so.5"
	ln -sf libibmad.so.5 "$(DESTDIR)$(libdir)/libibmad.so"
	install -m 644 $(ARCHIVE) "$(DESTDIR)$(libdir)/libibmad.a"
	install -m 644 $(HEADERS) "$(DESTDIR)$(includedir)/infiniband"
	umask 022; { printf '%s=%s\n' $(foreach name,prefix libdir includedir,$(name) "$(call absolute,$($(name)))"); \
		sed 's|@version@|$(ABI_VERSION)|' pkgconfig/libibmad.pc.in; } > "$(DESTDIR)$(libdir)/pkgconfig/libibmad.pc"
	install -d "$(DESTDIR)$(mandir)/man3" "$(DESTDIR)$(mandir)/man7"
	umask 022; sed 's|@version@|$(VERSION)|' man/libibmad.7 > "$(DESTDIR)$(mandir)/man7/libibmad.7"
	set -e; umask 022; folder="$(DESTDIR)$(mandir)/man3"; \
		links=$$(awk -v folder="$$folder" -v version=$(VERSION) -f man/from-headers.awk $(HEADERS)); \
		echo "$$links" | while read -r page name; do ln -sf "$$page" "$$folder/$$name.3"; done

uninstall:
	rm -f "$(DESTDIR)$(libdir)/libibmad.so.5" "$(DESTDIR)$(libdir)/libibmad.so" "$(DESTDIR)$(libdir)/libibmad.a" \
		"$(DESTDIR)$(libdir)/pkgconfig/libibmad.pc" $(HEADERS:include/%="$(DESTDIR)$(includedir)/%") \
		"$(DESTDIR)$(mandir)/man7/libibmad.7" "$(DESTDIR)$(mandir)"/man3/libibmad-*.3
	[ ! -d "$(DESTDIR)$(mandir)/man3" ] || find "$(DESTDIR)$(mandir)/man3/" -lname 'libibmad-*.3' -delete

stage:
	@$(MAKE) -s install DESTDIR= prefix=$(STAGE) libdir=$(STAGE)/lib includedir=$(STAGE)/include \
		bindir=$(STAGE)/bin mandir=$(STAGE)/share/man

headers:
	UPDATE_HEADERS=1 $(CARGO) test --locked -p libibmad headers

demo:
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(FABRIC_PACKAGES)
	@$(MAKE) -s stage
	@scripts/with-fabric.sh 2 3 scripts/demo.sh $(STAGE)

# Most steps use one core. The first two lanes install and build what the next two share.
test:
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(FABRIC_PACKAGES) $(TEST_PACKAGES) $(PACKAGING_TEST_PACKAGES)
	@PROCESSORS='$(CI_PROCESSORS)' $(LANES) 'stage lint licences' 'cross-tools stage-exporter'
	@PROCESSORS='$(CI_PROCESSORS)' $(LANES) main-tests 'unit-tests package-tests cross-tests old-glibc-tests'

# For everyday use.
quick:
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@$(LANES) fake-tests lint

# ONLY=expression chooses tests by name.
compat-tests: stage
	$(PYTEST) $(TESTS)

main-tests: stage
	$(PYTEST) compat-tests --ignore=compat-tests/test_packages.py

# The tests that need only a C compiler and the fake libibumad, and so run on any processor.
fake-tests: stage
	PYTHONPATH=compat-tests $(PYTEST) -p left_out $(FAKE_TESTS:%=compat-tests/test_%.py) $(MORE_TESTS)

# ONLY=names chooses parts.
bench:
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(FABRIC_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) -s stage
	@IBMAD_WORK=$(WORK) PYTHONPATH=compat-tests $(PYTHON) -B benches/run.py $(ONLY)

clean:
	$(CARGO) clean
