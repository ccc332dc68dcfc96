# The debug information names no folder of the build, so rpm would find no sources for it.
%undefine _debugsource_packages
%global private_libdir %{_libdir}/%{name}
%global private_includedir %{_includedir}/%{name}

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

%description
A libibmad.so.5 that retries lost packets, lets threads share a port, keeps
many requests in flight, and fetches and serves tables of any size.

The distribution's library may share a package with the diagnostics, so this
one does not conflict with it. It lies in a folder that the loader searches
first, and removing it brings the other back.

It comes with ibmad-check, which compares the two libraries on a live fabric.

%package devel
Summary:        Headers, static library and manual pages for %{name}
Requires:       %{name}%{?_isa} = %{version}-%{release}
Provides:       %{name}-static = %{version}-%{release}

%description devel
The headers, static library, manual pages and examples for %{name}. They
lie beside those of rdma-core-devel; build with "pkg-config %{name}".

# Most distributions ask for the debuginfo package themselves.
%if ! 0%{?_enable_debug_packages}
%debug_package
%endif

%prep
%setup -q

%build
make for-packages CARGO_TARGET_DIR=target

%install
make install CARGO_TARGET_DIR=target DESTDIR=%{buildroot} prefix=%{_prefix} \
    bindir=%{_bindir} libdir=%{private_libdir} includedir=%{private_includedir} mandir=%{_mandir}
# rpm finds the soname and its version nodes only in an executable file.
chmod 755 %{buildroot}%{private_libdir}/libibmad.so.5
install -d %{buildroot}%{_libdir}/pkgconfig %{buildroot}%{_sysconfdir}/ld.so.conf.d
mv %{buildroot}%{private_libdir}/pkgconfig/libibmad.pc %{buildroot}%{_libdir}/pkgconfig/%{name}.pc
sed -i 's/libs libibmad)/libs libibmad\\-rs)/' %{buildroot}%{_mandir}/man7/libibmad.7
rmdir %{buildroot}%{private_libdir}/pkgconfig
echo %{private_libdir} > %{buildroot}%{_sysconfdir}/ld.so.conf.d/%{name}-%{_arch}.conf

%post -p /sbin/ldconfig

%postun -p /sbin/ldconfig

%files
%license LICENSE target/licences
%doc README.md docs
%{_bindir}/ibmad-check
%dir %{private_libdir}
%{private_libdir}/libibmad.so.5
%config %{_sysconfdir}/ld.so.conf.d/%{name}-%{_arch}.conf
%{_mandir}/man1/*
%{_mandir}/man7/*

%files devel
%doc examples
%{private_includedir}
%{private_libdir}/libibmad.a
%{private_libdir}/libibmad.so
%{_libdir}/pkgconfig/%{name}.pc
%{_mandir}/man3/*
