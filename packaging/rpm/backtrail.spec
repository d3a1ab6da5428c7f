# The spec template for both the server and the agent. packaging/scripts/package replaces the words between
# at signs, and stages the files.

# The bundled libraries appear in neither Provides nor Requires.
%global __provides_exclude_from ^/usr/lib/backtrail/
%global __requires_exclude ^(@PRIVATE@)
# The staged files are stripped and compressed already.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name: @NAME@
Version: @VERSION@
Release: 1
Summary: @SUMMARY@
License: @LICENSE@
Group: System/Monitoring
Packager: @MAINTAINER@
Provides: user(%{name}) group(%{name})
Requires(pre): /usr/sbin/useradd
Recommends: ca-certificates

%description
Backtrail records what the processes of a Linux host read, write, run and
connect to. Of any file, process or connection it tells where that came from
and what it affected.

%prep

%build

%install
cp -a "%{staged}/." "%{buildroot}"

%pre
getent passwd %{name} >/dev/null ||
    useradd --system --user-group --no-create-home --home-dir /nonexistent \
        --shell /usr/sbin/nologin %{name}

%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now %{name}.service || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart %{name}.service || :
fi

%files
%dir /etc/backtrail
%config(noreplace) %attr(0640, root, %{name}) @CONFIG@
/usr/bin/%{name}
/usr/lib/systemd/system/%{name}.service
%if "%{name}" == "backtrail"
/usr/lib/backtrail
%endif
/usr/share/bash-completion/completions/%{name}
/usr/share/fish/vendor_completions.d/%{name}.fish
/usr/share/zsh/site-functions/_%{name}
%doc /usr/share/doc/%{name}
%doc /usr/share/man/man1/*
%license /usr/share/licenses/%{name}

%changelog
* @DAY@ @MAINTAINER@ - @VERSION@-1
- Backtrail @VERSION@.
