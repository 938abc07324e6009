#!/bin/sh
# roost-node: an elastic node on Compute Engine, from its boot to its end.
set -eu
PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin
SECRET_URL=@SECRET_URL@
DOMAIN=@DOMAIN@
TOKEN_FILE=@TOKEN_FILE@
GIVE_UP_SECONDS=@GIVE_UP_SECONDS@

fail() {
    echo "roost-node: $*" >&2
    exit 1
}

metadata() {
    curl -fsS --noproxy '*' --max-time 10 --retry 5 --retry-connrefused -H 'Metadata-Flavor: Google' \
        "http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1/instance/$1"
}

# The text value of a key in a JSON object. Stock images have no jq, and not all have Python.
field() { tr -d '\n' | sed -n 's/.*"'"$1"'": *"\([^"]*\)".*/\1/p'; }

# Prints the group's token. Secrets pass only through pipes and the shell's own printf.
fetch_token() {
    access=$(metadata service-accounts/default/token | field access_token)
    [ -n "$access" ] || { echo "roost-node: the VM's service account has no credentials" >&2 && return 1; }
    reply=$(printf 'Authorization: Bearer %s\n' "$access" | curl -sS --max-time 20 -H @- "$SECRET_URL") || return
    data=$(printf %s "$reply" | field data)
    [ -n "$data" ] || { echo "roost-node: Secret Manager: $(printf %s "$reply" | field message)" >&2 && return 1; }
    printf %s "$data" | base64 -d
}

# A new grant takes minutes to reach Secret Manager, so a refusal is tried again too.
await_token() {
    pause=1
    until token=$(fetch_token); do
        sleep $pause
        [ $pause -ge 30 ] || pause=$((pause * 2))
    done
}

boot() { # STAGE
    # A machine that never gets as far as HTCondor must not run for ever if no controller is left.
    systemd-run --quiet --collect --unit roost-give-up --on-active "$GIVE_UP_SECONDS" \
        --timer-property AccuracySec=1 systemctl poweroff || :
    node=$(metadata name) || fail "the metadata server does not answer"
    case $node in '' | *[!a-z0-9-]*) fail "the metadata server gave no usable name" ;; esac
    await_token
    mkdir -p /etc/condor/config.d
    sed "s/@NODE[@]/$node/g" "$1/identity.conf" >/etc/condor/config.d/55-roost-node.conf
    chmod 644 /etc/condor/config.d/55-roost-node.conf
    # The image may have been made for another pool.
    printf '%s\n' "$token" |
        sh "$1/roost-host" --bundle "$1" apply --replace --name "$node.$DOMAIN" --token-file -
    systemctl stop roost-give-up.timer
}

# Daemons read the file at each new session, so nothing has to restart.
renew() {
    token=$(fetch_token) || fail "keeping the token that this node has"
    umask 077
    printf '%s\n' "$token" >"${TOKEN_FILE%/*}/.renewed"
    mv -f "${TOKEN_FILE%/*}/.renewed" "$TOKEN_FILE"
}

# systemd has a job for the service when a person, an upgrade or a shutdown is stopping it.
stopped() {
    [ -z "$(systemctl list-jobs --no-legend condor.service)" ] || return 0
    echo "roost-node: HTCondor has stopped itself; powering off"
    systemctl poweroff --no-block
}

case ${1:-} in
boot | renew | stopped) "$@" ;;
*) fail "usage: roost-node renew" ;;
esac
