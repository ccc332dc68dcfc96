# ibmad-check. It loads the libraries at run time, so it links only the C runtime.

bindir ?= $(prefix)/bin
CFLAGS ?= -O2
RELEASED_FILES += tools

CHECK := $(dir $(LIBRARY))ibmad-check
CHECK_SOURCES := $(wildcard tools/ibmad-check/*.c)
# In a cross build, the linker that cargo was given is the target's C compiler.
CROSS_CC := $($(shell echo 'CARGO_TARGET_$(CARGO_BUILD_TARGET)_LINKER' | tr 'a-z.-' 'A-Z__'))
CHECK_CC := $(or $(if $(filter default,$(origin CC)),$(CROSS_CC)),$(CC))

.PHONY: install-ibmad-check uninstall-ibmad-check

all: $(CHECK)
install: install-ibmad-check
uninstall: uninstall-ibmad-check

# The library comes first only to make the folder as cargo wants it.
$(CHECK): $(CHECK_SOURCES) $(wildcard tools/ibmad-check/*.h) $(HEADERS) | $(LIBRARY)
	$(CHECK_CC) -std=gnu11 -D_GNU_SOURCE -Iinclude -Wall -Wextra $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(CHECK_SOURCES) -ldl

install-ibmad-check: $(CHECK)
	install -d "$(DESTDIR)$(bindir)" "$(DESTDIR)$(mandir)/man1"
	install -m 755 $(CHECK) "$(DESTDIR)$(bindir)/ibmad-check"
	umask 022; sed 's|@version@|$(VERSION)|' man/ibmad-check.1 > "$(DESTDIR)$(mandir)/man1/ibmad-check.1"

uninstall-ibmad-check:
	rm -f "$(DESTDIR)$(bindir)/ibmad-check" "$(DESTDIR)$(mandir)/man1/ibmad-check.1"
