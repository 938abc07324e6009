#!/bin/sh
# roost-host: makes this host match a bundle that roost rendered from a pool file.
#
# Every step compares what is with what should be, so a second run changes nothing and a run that was
# cut short is completed by the next. roost reads the lines that start with a word and a colon.
# A dry run goes to every host, and its time is that of the programs it starts: prefer the shell's builtins.
set -euf
umask 022
export LC_ALL=C DEBIAN_FRONTEND=noninteractive PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
unset CONDOR_CONFIG

FORMAT=1
PROGRAM=/usr/local/sbin/roost-host
RECORDS=/var/lib/roost/host
CONFIG_DIR=/etc/condor/config.d
NAME_FILE=$CONFIG_DIR/49-roost-name.conf
NEWLINE='
'

bundle=$RECORDS name='' secrets='' token_file='' dry_run='' check='' replace='' force='' wait_s=150
changed='' moved='' trial_began='' family='' scratch='' loaded='' loaded_text=''
looked='' seen_packages='' seen_units='' seen_daemons=''

# The reader may be gone: an ssh connection can drop at any moment.
say() { printf '%s\n' "$*" 2>/dev/null || :; }
indent() { sed 's/^/    /' 2>/dev/null || :; }

fail() {
    say "error: $1" >&2
    [ $# -lt 2 ] || say "fix: $2" >&2
    exit 1
}

# Announces a change, and succeeds if it is to be made.
change() {
    changed=yes
    say "change: $*"
    [ -z "$dry_run" ]
}

# Runs a command, and shows what it said only if it fails.
quietly() {
    "$@" >"$scratch/output" 2>&1 </dev/null 9>&- && return
    tail -n 8 "$scratch/output" | indent >&2
    return 1
}

have() { command -v "$1" >/dev/null 2>&1; }

# The manifest's records of one kind, without the first word.
records() {
    manifest=${2:-$bundle}/manifest
    [ "$manifest" != "$loaded" ] || { lines_after "$1" "$loaded_text" && return; }
    sed -n "s/^$1 //p" "$manifest" 2>/dev/null || :
}

lines_after() { # WORD TEXT
    IFS=$NEWLINE
    for line in $2; do
        case $line in "$1 "*) say "${line#"$1" }" ;; esac
    done
    unset IFS
}

has_role() { case " $(records roles) " in *" $1 "*) ;; *) return 1 ;; esac; }

recalled() {
    [ -f "$RECORDS/$1" ] || return 0
    while IFS= read -r line || [ -n "$line" ]; do say "$line"; done <"$RECORDS/$1"
}

remember() { printf '%s\n' "$2" >"$RECORDS/$1"; }

# Notes something that `remove` has to take back.
added() { was_added "$*" || printf '%s\n' "$*" >>"$RECORDS/added"; }
was_added() { case $NEWLINE$(recalled added)$NEWLINE in *"$NEWLINE$1$NEWLINE"*) ;; *) return 1 ;; esac; }
additions() { lines_after "$1" "$(recalled added)"; }

# Puts a file in place in one step. HTCondor skips names that start with a dot.
place() { # SOURCE PATH MODE OWNER
    mkdir -p "${2%/*}"
    draft=${2%/*}/.roost-draft
    { install -m "$3" -o "$4" -g "$(id -g "$4")" "$1" "$draft" && mv -f "$draft" "$2"; } ||
        fail "cannot write $2" "See whether the disk is full or read-only."
    if have restorecon; then restorecon "$2" || :; fi
}

os() (
    # shellcheck disable=SC1091
    . /etc/os-release
    case $1 in
    family) say " ${ID:-} ${ID_LIKE:-} " ;;
    title) say "${PRETTY_NAME:-this system}" ;;
    codename) say "${UBUNTU_CODENAME:-${VERSION_CODENAME:-}}" ;;
    major) say "${VERSION_ID%%.*}" ;;
    esac
)

check_system() {
    supported="roost supports Debian, Ubuntu and the RHEL family."
    [ "$(id -u)" = 0 ] || fail "this needs root" "Run it with sudo."
    [ -r /etc/os-release ] || fail "unsupported OS: $(uname -s)" "$supported"
    case $(os family) in
    *" debian "* | *" ubuntu "*) family=deb ;;
    *" rhel "*) family=rpm ;;
    *) fail "unsupported OS: $(os title)" "$supported" ;;
    esac
    [ -d /run/systemd/system ] || fail "systemd is not running" "roost runs HTCondor as a systemd service."
    if [ -f "$bundle/manifest" ] && [ "$bundle" != "$RECORDS" ]; then
        loaded=$bundle/manifest loaded_text=$(cat "$bundle/manifest")
    fi
    for format in $(records format) $(records format "$RECORDS"); do
        [ "$format" -le $FORMAT ] || fail "a newer roost configured this host" "Upgrade roost. Nothing was changed."
    done
}

take_lock() {
    [ -z "$dry_run" ] || return 0
    mkdir -p "$RECORDS"
    chmod 700 "$RECORDS"
    exec 9>/run/roost-host.lock
    flock -w 1200 9 || fail "another roost-host has been running for 20 minutes" "See what it waits for."
}

# HTCondor would take its name from /etc/hosts, where it is often `localhost`.
choose_name() {
    [ -n "$name" ] || name=$(recalled name)
    if [ -z "$name" ]; then
        name=$(uname -n)
        qualified=$(hostname -f 2>/dev/null || :)
        case $qualified in "$name".localdomain) ;; "$name".*) name=$qualified ;; esac
        case $name in localhost | localhost.*) name=node-$(cut -c 1-12 /etc/machine-id) ;; esac
    fi
    case $name in *[A-Z_]*) name=$(printf %s "$name" | tr '[:upper:]_' '[:lower:]-') ;; esac
    case $name in '' | [.-]* | *[!a-z0-9.-]*) fail "the host's name is not a DNS name" "Give one with --name." ;; esac
}
