#!/bin/sh
# Prepares a VM's disk to become an image. roost follows it on the serial console.
set -eu
stage=$1
# The guest agent copies the two streams separately, so an error could show after the report of its failure.
exec 2>&1

step() {
    doing=$1
    echo "roost-image step: $1"
}
trap 'echo "roost-image failed: $doing"' EXIT

step "installing HTCondor"
sh "$stage/roost-host" --bundle "$stage" install --replace

if [ -f "$stage/setup" ]; then
    step "running the set-up script"
    # Not in the stage: /tmp may forbid running programs.
    install -m 700 "$stage/setup" /root/roost-setup
    (cd /root && DEBIAN_FRONTEND=noninteractive ./roost-setup </dev/null)
    rm /root/roost-setup
fi

step "checking the result"
condor_version
condor_config_val DAEMON_LIST
sh "$stage/roost-host" --bundle "$stage" install
[ ! -e /usr/local/sbin/roost-guard ] || /usr/local/sbin/roost-guard

step "clearing what belongs to one machine"
if command -v apt-get >/dev/null; then apt-get clean; else dnf -q clean all; fi
find /var/log/condor -type f -delete
: >/etc/machine-id
sync

trap - EXIT
echo "roost-image ready"
