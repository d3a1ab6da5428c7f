# shellcheck shell=sh
# Setup and helpers for the package tests. The tests run as root, in a temporary directory outside the
# checkout.

PATH="$PATH:/usr/sbin:/sbin"
# The caller's settings must not reach the programs under test.
# shellcheck disable=SC2046 # Each name is a separate word.
unset $(env | sed -En 's/^((BACKTRAIL|OTEL)_[A-Z0-9_]*)=.*/\1/p')
export no_proxy=127.0.0.1

# How long `eventually` keeps trying.
timeout_seconds=30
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

# check DESCRIPTION COMMAND... Ends the test if the command fails.
check() {
    description=$1
    shift
    "$@" >"$work/check.log" 2>&1 || fail "$description"
    echo "ok: $description"
}

# eventually COMMAND... Repeats the command until it succeeds, or the timeout passes.
eventually() {
    deadline=$(($(date +%s) + timeout_seconds))
    until "$@"; do
        [ "$(date +%s)" -lt "$deadline" ] || return 1
        sleep 0.5
    done
}

not() {
    ! "$@"
}

# prints PATTERN COMMAND... Succeeds if the command does, and its output matches the pattern.
prints() {
    pattern=$1
    shift
    "$@" >"$work/output.log" && grep -q -- "$pattern" "$work/output.log"
}

# make_certificate DIR. Writes a self-signed cert.pem for 127.0.0.1, and its key.pem.
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
        -subj /CN=backtrail -addext subjectAltName=IP:127.0.0.1 \
        -addext basicConstraints=critical,CA:FALSE -keyout "$1/key.pem" -out "$1/cert.pem" 2>openssl.log
    chgrp backtrail "$1/key.pem"
    chmod 640 "$1/key.pem"
    chmod 644 "$1/cert.pem"
}

# start_server COMMAND... Starts the server on a free port, and sets $url.
start_server() {
    : >server.log
    "$@" --listen 127.0.0.1:0 >server.log 2>&1 &
    server=$!
    check "the server starts" eventually grep -q '^serving on ' server.log
    # shellcheck disable=SC2034 # The caller uses it.
    url=$(sed -n 's/^serving on //p' server.log)
}

stop_server() {
    kill "$server"
    wait "$server" || fail "the server does not exit cleanly on SIGTERM"
    server=
}
