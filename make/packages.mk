# The source archive and the distributions' packages.

# The top folders and files that git knows or, in an unpacked archive, all but the crates.
RELEASED_FILES = $(or $(shell [ ! -e .git ] || git ls-files | cut -d/ -f1),$(filter-out .git vendor,$(shell ls -A)))

.PHONY: dist deb rpm

# Leaves the unpacked tree beside the archive, and the packages are built from these.
dist:
	rm -rf "$(DIST)/$(RELEASE)"
	mkdir -p "$(DIST)/$(RELEASE)/.cargo"
	tar --exclude=target --exclude=__pycache__ --exclude-caches-all -c $(sort $(RELEASED_FILES)) | tar -C "$(DIST)/$(RELEASE)" -x
	$(CARGO) vendor --quiet --locked --respect-source-config "$(DIST)/$(RELEASE)/vendor"
	printf '%s\n' 'source.crates-io.replace-with = "vendored"' 'source.vendored.directory = "vendor"' \
		> "$(DIST)/$(RELEASE)/.cargo/config.toml"
	tar -C "$(DIST)" --sort=name --owner=0 --group=0 --numeric-owner --exclude=__pycache__ \
		-czf "$(DIST)/$(RELEASE).tar.gz" $(RELEASE)

deb: dist
	@scripts/need-packages.sh $(BUILD_PACKAGES) $(DEB_PACKAGES)
	cd "$(DIST)/$(RELEASE)" && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign -Ppkg.libibmad-rs.rustup

# --nodeps, because rpm knows nothing of a Rust from rustup, nor of anything on Debian.
rpm: dist
	@scripts/need-packages.sh $(BUILD_PACKAGES) rpm
	MAKEFLAGS= rpmbuild -bb --nodeps --define "_topdir $(DIST)/rpmbuild" --define "_sourcedir $(DIST)" \
		--define "_rpmdir $(DIST)" rpm/libibmad-rs.spec
