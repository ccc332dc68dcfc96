# ibmad-check. It loads the libraries at run time, so it links only the C runtime.

bindir ?= $(prefix)/bin

CHECK := $(dir $(LIBRARY))ibmad-check
CHECK_SOURCES := $(wildcard tools/ibmad-check/*.c)

.PHONY: install-ibmad-check uninstall-ibmad-check

all: $(CHECK)
install: install-ibmad-check
uninstall: uninstall-ibmad-check

# The library is built first only so that cargo, and not this rule, creates the output folder.
$(CHECK): $(CHECK_SOURCES) $(wildcard tools/ibmad-check/*.h) $(HEADERS) | $(LIBRARY)
	$(CC) -std=gnu11 -D_GNU_SOURCE -Iinclude -Wall -Wextra $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(CHECK_SOURCES) -ldl

install-ibmad-check: $(CHECK)
	install -d "$(DESTDIR)$(bindir)" "$(DESTDIR)$(mandir)/man1"
	install -m 755 $(CHECK) "$(DESTDIR)$(bindir)/ibmad-check"
	umask 022; sed 's|@version@|$(VERSION)|' man/ibmad-check.1 > "$(DESTDIR)$(mandir)/man1/ibmad-check.1"

uninstall-ibmad-check:
	rm -f "$(DESTDIR)$(bindir)/ibmad-check" "$(DESTDIR)$(mandir)/man1/ibmad-check.1"
