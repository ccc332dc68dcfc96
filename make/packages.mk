# The source archive and the distributions' packages.

# The archive holds the top folders and files that git knows or, in an unpacked archive, all but the vendored crates.
RELEASED_FILES = $(or $(shell [ ! -e .git ] || git ls-files | cut -d/ -f1),$(filter-out .git vendor,$(shell ls -A)))
# Every file in the archive and the packages has the time of the release.
SOURCE_DATE_EPOCH ?= $(shell date +%s -d "$$(sed -n '/^ -- /{s/.*>  //p;q}' debian/changelog)")

# rustc has a stack protector only as an unstable option, which RUSTC_BOOTSTRAP allows.
# It goes into RUSTFLAGS, since it protects only the crates that are compiled with it.
STACK_PROTECTOR ?= -Zstack-protector=strong

COMMA := ,
DEB_PROFILES = pkg.libibmad-rs.rustup$(if $(filter yes,$(WITH_EXPORTER)),,$(COMMA)pkg.libibmad-rs.noexporter)

DEB_PACKAGES := build-essential debhelper fakeroot
RPM_PACKAGES := rpm debugedit elfutils
PACKAGING_TEST_PACKAGES := $(DEB_PACKAGES) $(RPM_PACKAGES) lintian debootstrap git man-db

.PHONY: dist deb rpm for-packages licences package-tests

# dist leaves the unpacked tree beside the archive. The Debian packages are built in the tree, and the RPMs from the archive.
dist:
	rm -rf "$(DIST)/$(RELEASE)"
	mkdir -p "$(DIST)/$(RELEASE)/.cargo"
	tar --exclude=target --exclude=__pycache__ --exclude-caches-all -c $(sort $(RELEASED_FILES)) | tar -C "$(DIST)/$(RELEASE)" -x
	$(CARGO) vendor --quiet --locked --versioned-dirs --respect-source-config "$(DIST)/$(RELEASE)/vendor"
	printf '%s\n' 'source.crates-io.replace-with = "vendored"' 'source.vendored.directory = "vendor"' \
		> "$(DIST)/$(RELEASE)/.cargo/config.toml"
	tar -C "$(DIST)" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX --mtime=@$(SOURCE_DATE_EPOCH) \
		-czf "$(DIST)/$(RELEASE).tar.gz" $(RELEASE)

# debian/rules and the spec call this target. It builds with debug information, which they move to a package of its own.
for-packages:
	CARGO_NET_OFFLINE=true CARGO_PROFILE_RELEASE_DEBUG=true RUSTC_BOOTSTRAP=1 RUSTFLAGS='$(RUSTFLAGS) $(STACK_PROTECTOR)' \
		$(MAKE) all CFLAGS='$(CFLAGS) -g "-ffile-prefix-map=$(CURDIR)=libibmad-rs"'
	CARGO_NET_OFFLINE=true scripts/licences.sh $(CARGO_TARGET_DIR)/libibmad/licences
	[ $(WITH_EXPORTER) != yes ] || \
		CARGO_NET_OFFLINE=true scripts/licences.sh --package ibmad-exporter $(CARGO_TARGET_DIR)/ibmad-exporter/licences
	. scripts/guard.sh && { echo "our_exports='$$(list_exports $(LIBRARY) | LC_ALL=C sort)'" && cat scripts/guard.sh; } \
		> $(CARGO_TARGET_DIR)/guard.sh

licences:
	@echo 'In the library:' && scripts/licences.sh
	@echo 'In ibmad-exporter:' && scripts/licences.sh --package ibmad-exporter

deb: dist
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(DEB_PACKAGES)
	cd "$(DIST)/$(RELEASE)" && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign -P$(DEB_PROFILES)

# rpmbuild gets --nodeps because it knows nothing of a Rust from rustup, nor of anything on Debian.
rpm: dist
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(RPM_PACKAGES)
	MAKEFLAGS= SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) rpmbuild -bb --nodeps --define "_topdir $(DIST)/rpmbuild" \
		--define "_sourcedir $(DIST)" --define "_rpmdir $(DIST)" --define "_buildhost reproducible" \
		--define "use_source_date_epoch_as_buildtime 1" --define "clamp_mtime_to_source_date_epoch 1" \
		$(if $(filter yes,$(WITH_EXPORTER)),,--without exporter) rpm/libibmad-rs.spec

# These tests stage a copy of the library of their own, so that they can run beside the other tests.
package-tests:
	@$(MAKE) --no-print-directory compat-tests WORK=$(WORK)-packages TESTS=compat-tests/test_packages.py
