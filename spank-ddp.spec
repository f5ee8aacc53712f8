# rpmbuild -tb spank-ddp-VERSION.tar.gz
#
#   --without cuda                  leave the GPU checks out
#   --define 'configure_flags ...'  such as --with-cuda=/opt/cuda --with-nccl=/opt/nccl
#
# NVIDIA's toolkit comes from several sources, so it is not a build dependency.
%bcond_without cuda

# Slurm refuses a plugin from any other release, so the package holds Slurm to the one whose
# headers are installed.
%global slurm_number %(number=$(sed -n 's/^#define SLURM_VERSION_NUMBER //p' %{_includedir}/slurm/slurm_version.h); echo ${number:-0})
%global slurm_release %(printf '%%d.%%02d' $((%{slurm_number} >> 16)) $((%{slurm_number} >> 8 & 255)))
%global slurm_next %(printf '%%d.%%02d' $((%{slurm_number} >> 16)) $(((%{slurm_number} >> 8 & 255) + 1)))

%global _hardened_build 1
# The examples' interpreters are not ours to require.
%global __requires_exclude_from ^%{_docdir}/

Name:           spank-ddp
Version:        0.4.0
Release:        1.slurm%{slurm_release}%{?dist}
Summary:        Slurm plugin that sets up and checks distributed training steps
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  gcc-c++
BuildRequires:  glibc-static
BuildRequires:  make
BuildRequires:  pkgconfig(hwloc) >= 2.1
BuildRequires:  pkgconfig(jansson) >= 2.13
BuildRequires:  pkgconfig(libsodium) >= 1.0.16
BuildRequires:  pkgconfig(pmix) >= 3
BuildRequires:  slurm-devel
Requires:       slurm >= %{slurm_release}
Requires:       slurm < %{slurm_next}
# Before 23.11, Slurm's PMIx plugin opens the unversioned libpmix.so.
%if %(echo $((%{slurm_number} < 0x170b00)))
Requires:       pmix-devel
%endif

%description
With "srun --ddp=on", each task starts with its rank variables, next to its
GPU, on GPUs and links that have just carried a verified all-reduce. If they
cannot, the step ends with a message that names the culprit.

This build is for Slurm %{slurm_release}. It includes ddp-run and ddp-doctor.

%prep
%autosetup

%build
%configure %{?with_cuda:--with-cuda}%{!?with_cuda:--without-cuda} %{?configure_flags}
%make_build

%install
%make_install
install -D -m 644 etc/ddp.conf %{buildroot}%{_sysconfdir}/slurm/plugstack.conf.d/ddp.conf

%post
# plugstack.conf belongs to the site.
conf=%{_sysconfdir}/slurm/plugstack.conf
if ! grep -Eqs '^[^#]*(include.*plugstack\.conf\.d/|spank_ddp\.so)' "$conf"; then
    echo "spank-ddp: to load the plugin, add this line to $conf and restart slurmd:"
    echo "include $conf.d/*.conf"
fi

%files
%license LICENSE
%doc %{_datadir}/doc/%{name}/
%dir %{_sysconfdir}/slurm/plugstack.conf.d
%config(noreplace) %{_sysconfdir}/slurm/plugstack.conf.d/ddp.conf
%{_bindir}/ddp-*
%{_libdir}/slurm/spank_ddp.so
%{_includedir}/ddp_nccl.h
%{_libexecdir}/%{name}/
%{_datadir}/%{name}/
%{_mandir}/man1/ddp-*.1*
%{_mandir}/man8/spank_ddp.8*
