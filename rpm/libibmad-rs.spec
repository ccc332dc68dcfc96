%bcond_without exporter
%global make_options CARGO_TARGET_DIR=target WITH_EXPORTER=%{?with_exporter:yes}%{!?with_exporter:no}
%global unitdir %{_prefix}/lib/systemd/system
# The debug information names no folder of the build, so rpm would find no sources for it.
%undefine _debugsource_packages
%global private_libdir %{_libdir}/%{name}
%global private_includedir %{_includedir}/%{name}
%global loader_file %{_sysconfdir}/ld.so.conf.d/%{name}-%{_arch}.conf
# The loader never finds ibmad-check's copy of the library, so that copy must not satisfy a dependency.
%global __provides_exclude_from ^%{_libdir}/ibmad-check/

Name:           libibmad-rs
Version:        0.3.0
Release:        1%{?dist}
Summary:        Drop-in library for InfiniBand management datagrams
# The Unicode tables come with Rust's standard library.
License:        MIT AND Unicode-3.0
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  cargo >= 1.85
BuildRequires:  gcc
BuildRequires:  libibumad
BuildRequires:  make
Requires(pre):  coreutils gawk grep /sbin/ldconfig
Requires:       coreutils gawk grep /sbin/ldconfig
Recommends:     ibmad-check

%description
A libibmad.so.5 that retries lost packets, lets threads share a port, keeps
many requests in flight, and fetches and serves tables of any size.

The distribution's library may share a package with the diagnostics, so this
one does not conflict with it. It lies in a folder that the loader searches
first, and removing it brings the other back.

It cannot be installed over a C library that has a symbol which it lacks, and
it steps aside when an upgrade brings such a library.

%package -n ibmad-check
Summary:        Check that %{name} can replace this host's libibmad
Conflicts:      %{name} < 0.3.0

%description -n ibmad-check
ibmad-check compares the symbols of the host's C library with those of
%{name}, and then the answers that the two get from a live fabric.

It has a private copy of %{name}, so installing it changes nothing for
other programs. It also has the library's manual page for operators.

%package devel
Summary:        Headers, static library and manual pages for %{name}
Requires:       %{name}%{?_isa} = %{version}-%{release}
Provides:       %{name}-static = %{version}-%{release}

%description devel
The headers, static library, manual pages and examples for %{name}. They
lie beside those of rdma-core-devel; build with "pkg-config %{name}".

%if %{with exporter}
%package -n ibmad-exporter
Summary:        Prometheus exporter for InfiniBand links and port counters
License:        MIT AND Unicode-3.0 AND Zlib

%description -n ibmad-exporter
ibmad-exporter discovers a fabric, and reports the state of every link and the
counters of every port. It only reads, and it works whichever libibmad the
host has.

Its service listens on loopback until /etc/sysconfig/ibmad-exporter says
otherwise. Alert rules for Prometheus are in /usr/share/ibmad-exporter.
%endif

# Most distributions ask for the debuginfo package themselves.
%if ! 0%{?_enable_debug_packages}
%debug_package
%endif

%prep
%setup -q

%build
make for-packages %{make_options}
# rpm expands macros in a script that it reads from a file, so the percent signs are doubled.
{ sed 's/%%/&&/g' target/guard.sh; echo '[ "$1" != 1 ] || may_install'; } > target/pre.sh
{ echo '#!/bin/sh'; cat target/guard.sh -; } > target/choose-library <<'END'

# The loader prefers our library for as long as this file names its folder.
if may_hide_the_c_library; then echo %{private_libdir}; fi > %{loader_file}
ldconfig
END

%install
make install %{make_options} DESTDIR=%{buildroot} prefix=%{_prefix} \
    bindir=%{_bindir} libdir=%{private_libdir} includedir=%{private_includedir} mandir=%{_mandir} \
    datadir=%{_datadir} unitdir=%{unitdir} defaultsdir=%{_sysconfdir}/sysconfig
# rpm finds the soname and its version nodes only in an executable file.
chmod 755 %{buildroot}%{private_libdir}/libibmad.so.5
install -d %{buildroot}%{_libdir}/pkgconfig %{buildroot}%{_sysconfdir}/ld.so.conf.d
mv %{buildroot}%{private_libdir}/pkgconfig/libibmad.pc %{buildroot}%{_libdir}/pkgconfig/%{name}.pc
sed -i 's/libs libibmad)/libs libibmad\\-rs)/' %{buildroot}%{_mandir}/man7/libibmad.7
rmdir %{buildroot}%{private_libdir}/pkgconfig
install -m 644 /dev/null %{buildroot}%{loader_file}
install -m 755 target/choose-library %{buildroot}%{private_libdir}
install -d %{buildroot}%{_libdir}/ibmad-check
ln %{buildroot}%{private_libdir}/libibmad.so.5 %{buildroot}%{_libdir}/ibmad-check
%if %{with exporter}
install -d %{buildroot}%{_sysconfdir}/sysconfig
mv %{buildroot}%{_datadir}/ibmad-exporter/ibmad-exporter.default %{buildroot}%{_sysconfdir}/sysconfig/ibmad-exporter
%endif

%pre -f target/pre.sh

%post
%{private_libdir}/choose-library

# The libraries are compared again whenever a package brings or removes a C library.
# A vendor's package may keep its library in a folder that it names in ld.so.conf.d.
%filetriggerin -- %{_libdir}/libibmad.so.5 %{_sysconfdir}/ld.so.conf.d
%{private_libdir}/choose-library

%filetriggerpostun -- %{_libdir}/libibmad.so.5 %{_sysconfdir}/ld.so.conf.d
[ ! -x %{private_libdir}/choose-library ] || %{private_libdir}/choose-library

%postun -p /sbin/ldconfig

%files
%license LICENSE target/libibmad/licences
%doc README.md docs
%dir %{private_libdir}
%{private_libdir}/choose-library
%{private_libdir}/libibmad.so.5
%ghost %verify(not size filedigest mtime) %{loader_file}

%files -n ibmad-check
%license LICENSE target/libibmad/licences
%doc README.md docs
%{_bindir}/ibmad-check
%{_libdir}/ibmad-check
%{_mandir}/man1/ibmad-check.1*
%{_mandir}/man7/*

%files devel
%doc examples
%{private_includedir}
%{private_libdir}/libibmad.a
%{private_libdir}/libibmad.so
%{_libdir}/pkgconfig/%{name}.pc
%{_mandir}/man3/*

%if %{with exporter}
# These scripts do without systemd's rpm macros, which Debian's rpm lacks.
%preun -n ibmad-exporter
[ "$1" != 0 ] || systemctl --no-reload disable --now ibmad-exporter.service >/dev/null 2>&1 || :

%postun -n ibmad-exporter
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart ibmad-exporter.service || :
fi

%files -n ibmad-exporter
%license LICENSE target/ibmad-exporter/licences
%doc README.md docs
%config(noreplace) %{_sysconfdir}/sysconfig/ibmad-exporter
%{_bindir}/ibmad-exporter
%{_datadir}/ibmad-exporter
%{_mandir}/man1/ibmad-exporter.1*
%{unitdir}/ibmad-exporter.service
%endif
