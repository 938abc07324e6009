#!/bin/sh
# roost-node: an elastic node on Compute Engine, from its boot to its end.
set -eu
PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin
SECRET_URL=@SECRET_URL@
DOMAIN=@DOMAIN@
TOKEN_FILE=@TOKEN_FILE@
GIVE_UP_SECONDS=@GIVE_UP_SECONDS@
LIFE_SECONDS=@LIFE_SECONDS@
GPUS=@GPUS@
STORAGE_URL=@STORAGE_URL@
STORAGE_TOKEN_URL=@STORAGE_TOKEN_URL@
STORAGE_FILE=/var/lib/roost-storage
BOOT_LOG=/run/roost-boot.log
GRANT_SECONDS=240

fail() {
    echo "roost-node: $*" >&2
    exit 1
}

metadata() { # PATH [OPTION...]
    path=$1
    shift
    curl -fsS --noproxy '*' --max-time 10 --retry 5 --retry-connrefused -H 'Metadata-Flavor: Google' \
        "$@" "http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1/instance/$path"
}

# The text value of a key in a JSON object. Stock images have no jq, and not all have Python.
field() { tr -d '\n' | sed -n 's/.*"'"$1"'": *"\([^"]*\)".*/\1/p'; }

# Prints one field of a service's reply. Secrets pass only through pipes and the shell's own printf.
ask() { # SERVICE FIELD URL [OPTION...]
    service=$1 wanted=$2
    shift 2
    access=$(metadata service-accounts/default/token | field access_token)
    [ -n "$access" ] || { echo "roost-node: the VM's service account has no credentials" >&2 && return 1; }
    reply=$(printf 'Authorization: Bearer %s\n' "$access" | curl -sS --max-time 20 -H @- "$@") || return
    value=$(printf %s "$reply" | field "$wanted")
    [ -n "$value" ] || { echo "roost-node: $service: $(printf %s "$reply" | field message)" >&2 && return 1; }
    printf %s "$value"
}

fetch_token() { data=$(ask "Secret Manager" data "$SECRET_URL") && printf %s "$data" | base64 -d; }

# Lets every job read an hour's token of the account that has the group's buckets, and nothing else.
storage() {
    key=$(ask "IAM Credentials" accessToken "$STORAGE_TOKEN_URL" -H 'Content-Type: application/json' \
        --data '{"scope": ["https://www.googleapis.com/auth/devstorage.read_write"]}') || return
    (umask 022 && printf '%s\n' "$STORAGE_URL" "$key" >$STORAGE_FILE.new) && mv -f $STORAGE_FILE.new $STORAGE_FILE
}

# A new grant takes minutes to reach every service, so a refusal is tried again too.
persist() {
    pause=1 deadline=$(($(date +%s) + GRANT_SECONDS))
    until "$@"; do
        [ "$(date +%s)" -lt $deadline ] || return 1
        sleep $pause
        [ $pause -ge 30 ] || pause=$((pause * 2))
    done
}

after() { # SECONDS UNIT COMMAND...
    seconds=$1 unit=$2
    shift 2
    systemd-run --quiet --collect --unit "$unit" --on-active "$seconds" --timer-property AccuracySec=1 "$@"
}

boot() { # STAGE
    # The stage goes when the start-up script ends, and this program may never be installed.
    cp "$0" /run/roost-node
    after "$GIVE_UP_SECONDS" roost-give-up sh /run/roost-node give_up "it had not joined in time" || :
    [ "$LIFE_SECONDS" -eq 0 ] || after "$LIFE_SECONDS" roost-time-limit systemctl poweroff
    { sh "$0" join "$1" 2>&1 || : >"$1/failed"; } | tee $BOOT_LOG
    systemctl stop roost-give-up.timer || :
    [ ! -e "$1/failed" ] || give_up
}

join() { # STAGE
    node=$(metadata name) || fail "the metadata server does not answer"
    case $node in '' | *[!a-z0-9-]*) fail "the metadata server gave no usable name" ;; esac
    [ "$GPUS" -eq 0 ] || nvidia-smi -L || fail "the image has no working GPU driver; bake one in"
    token=$(persist fetch_token) || fail "cannot fetch the group's token"
    [ -z "$STORAGE_TOKEN_URL" ] || persist storage || fail "cannot get access to the group's buckets"
    mkdir -p /etc/condor/config.d
    sed "s/@NODE[@]/$node/g" "$1/identity.conf" >/etc/condor/config.d/55-roost-node.conf
    chmod 644 /etc/condor/config.d/55-roost-node.conf
    # The image may have been made for another pool.
    printf '%s\n' "$token" |
        sh "$1/roost-host" --bundle "$1" apply --replace --name "$node.$DOMAIN" --token-file -
}

# Leaves the last lines where the controller can read them once the VM is off, and stops paying for it.
give_up() { # [CAUSE]
    # A node with a job has joined, whatever else went wrong.
    ! pgrep -x condor_starter >/dev/null 2>&1 || return 0
    { cat $BOOT_LOG || :; [ $# -eq 0 ] || echo "roost-node: $1"; } | uniq | tail -n 20 | cut -c 1-400 >$BOOT_LOG.end || :
    metadata guest-attributes/roost/boot-failure -X PUT --data-binary @$BOOT_LOG.end || :
    echo "roost-node: this node cannot join; powering off"
    systemctl poweroff --no-block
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
boot | join | give_up | renew | storage | stopped) "$@" ;;
*) fail "usage: roost-node renew" ;;
esac
