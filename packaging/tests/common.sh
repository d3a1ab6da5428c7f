# shellcheck shell=sh
# What the tests in this folder share. They run as root, in a new folder outside the checkout.

PATH="$PATH:/usr/sbin:/sbin"
# shellcheck disable=SC2046 # One word for each name.
unset $(env | sed -En 's/^((BACKTRAIL|OTEL)_[A-Z0-9_]*)=.*/\1/p')
export no_proxy=127.0.0.1

# In seconds.
patience=30
work=$(mktemp -d /tmp/packages.XXXXXX)
chmod 755 "$work"
cd "$work" || exit
server=
agent=

clean_up() {
    for process in $agent $server; do
        kill "$process" 2>/dev/null || true
        wait "$process" || true
    done
    cd /
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' HUP INT TERM

show_logs() {
    tail -v -n 20 "$work"/*.log
}

fail() {
    echo "FAILED: $*"
    show_logs || true
    exit 1
} >&2

# check WHAT COMMAND...
check() {
    what=$1
    shift
    "$@" >"$work/check.log" 2>&1 || fail "$what"
    echo "ok: $what"
}

soon() {
    deadline=$(($(date +%s) + patience))
    until "$@"; do
        [ "$(date +%s)" -lt "$deadline" ] || return 1
        sleep 0.5
    done
}

not() {
    ! "$@"
}

# prints PATTERN COMMAND...
prints() {
    pattern=$1
    shift
    "$@" >"$work/output.log" && grep -q -- "$pattern" "$work/output.log"
}

# Writes cert.pem and key.pem into a folder.
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
        -subj /CN=backtrail -addext subjectAltName=IP:127.0.0.1 \
        -addext basicConstraints=critical,CA:FALSE -keyout "$1/key.pem" -out "$1/cert.pem" 2>openssl.log
    chgrp backtrail "$1/key.pem"
    chmod 640 "$1/key.pem"
    chmod 644 "$1/cert.pem"
}

# Runs a server's command on a free port, and sets $url.
start_server() {
    : >server.log
    "$@" --listen 127.0.0.1:0 >server.log 2>&1 &
    server=$!
    check "the server starts" soon grep -q '^serving on ' server.log
    # shellcheck disable=SC2034 # For the caller.
    url=$(sed -n 's/^serving on //p' server.log)
}

stop_server() {
    kill "$server"
    wait "$server" || fail "the server ends badly on SIGTERM"
    server=
}
