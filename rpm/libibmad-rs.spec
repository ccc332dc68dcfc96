# The library has no debug information to split off.
%global debug_package %{nil}
%global private_libdir %{_libdir}/%{name}
%global private_includedir %{_includedir}/%{name}

Name:           libibmad-rs
Version:        0.1.0
Release:        1%{?dist}
Summary:        Drop-in library for InfiniBand management datagrams
License:        MIT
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

%package devel
Summary:        Headers and manual pages for %{name}
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description devel
The headers, manual pages and examples for %{name}. They lie beside those of
rdma-core-devel; build with "pkg-config %{name}" to use them.

%prep
%setup -q

%build
CARGO_NET_OFFLINE=true make CARGO_TARGET_DIR=target

%install
make install CARGO_TARGET_DIR=target DESTDIR=%{buildroot} prefix=%{_prefix} \
    libdir=%{private_libdir} includedir=%{private_includedir} mandir=%{_mandir}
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
%license LICENSE
%doc README.md docs
%dir %{private_libdir}
%{private_libdir}/libibmad.so.5
%config %{_sysconfdir}/ld.so.conf.d/%{name}-%{_arch}.conf
%{_mandir}/man7/*

%files devel
%doc examples
%{private_includedir}
%{private_libdir}/libibmad.so
%{_libdir}/pkgconfig/%{name}.pc
%{_mandir}/man3/*
