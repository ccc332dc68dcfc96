# ibmad-exporter, with its manual page, its systemd unit and its alert rules. It links no libibmad.

bindir ?= $(prefix)/bin
datadir ?= $(prefix)/share
unitdir ?= $(prefix)/lib/systemd/system
# The unit reads its options from a file in this folder. Only the packages put one there.
defaultsdir ?= /etc/default
WITH_EXPORTER ?= yes

EXPORTER := $(BUILT)/ibmad-exporter
EXPORTER_FILES := crates/ibmad-exporter/dist
EXPORTER_SOURCES := Cargo.toml Cargo.lock $(shell find crates -name Cargo.toml -o -name '*.rs')

.PHONY: exporter install-ibmad-exporter uninstall-ibmad-exporter stage-exporter

ifeq ($(WITH_EXPORTER),yes)
all: exporter
install: install-ibmad-exporter
endif
uninstall: uninstall-ibmad-exporter
# Most tests need only the library, and some build it for other systems. The exporter's tests stage it themselves.
stage: export WITH_EXPORTER = no
demo: stage-exporter

exporter: $(EXPORTER)

# This rule names the sources, so that `sudo make install` after `make` needs no cargo.
$(EXPORTER): $(EXPORTER_SOURCES)
	scripts/with-release-flags.sh $(CARGO) build --release --locked -p ibmad-exporter
	@touch $@

install-ibmad-exporter: $(EXPORTER)
	install -d "$(DESTDIR)$(bindir)" "$(DESTDIR)$(mandir)/man1" "$(DESTDIR)$(unitdir)" "$(DESTDIR)$(datadir)/ibmad-exporter"
	install -m 755 $(EXPORTER) "$(DESTDIR)$(bindir)/ibmad-exporter"
	install -m 644 $(EXPORTER_FILES)/alerts.yml $(EXPORTER_FILES)/ibmad-exporter.default "$(DESTDIR)$(datadir)/ibmad-exporter"
	umask 022; $(FILL_IN_PATHS) man/ibmad-exporter.1 > "$(DESTDIR)$(mandir)/man1/ibmad-exporter.1"
	umask 022; $(FILL_IN_PATHS) $(EXPORTER_FILES)/ibmad-exporter.service > "$(DESTDIR)$(unitdir)/ibmad-exporter.service"

FILL_IN_PATHS = sed -e 's|@version@|$(VERSION)|' \
	$(foreach name,bindir datadir defaultsdir,-e "s|@$(name)@|$(call absolute,$($(name)))|")

uninstall-ibmad-exporter:
	rm -f "$(DESTDIR)$(bindir)/ibmad-exporter" "$(DESTDIR)$(mandir)/man1/ibmad-exporter.1" "$(DESTDIR)$(unitdir)/ibmad-exporter.service" \
		"$(DESTDIR)$(datadir)/ibmad-exporter/alerts.yml" "$(DESTDIR)$(datadir)/ibmad-exporter/ibmad-exporter.default"
	[ ! -d "$(DESTDIR)$(datadir)/ibmad-exporter" ] || rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(datadir)/ibmad-exporter"

stage-exporter:
	@scripts/need-packages.sh $(BUILD_PACKAGES)
	@$(MAKE) -s install-ibmad-exporter DESTDIR= prefix=$(STAGE) bindir=$(STAGE)/bin mandir=$(STAGE)/share/man \
		datadir=$(STAGE)/share unitdir=$(STAGE)/lib/systemd/system
