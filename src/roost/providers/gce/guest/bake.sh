#!/bin/sh
# Prepares a VM's disk to become an image. roost follows it on the serial console.
set -eu
stage=$1
GPUS=@GPUS@
BOOTS=/var/lib/roost-bake-boots
BOOTS_MAX=5
# The guest agent copies the two streams separately, so an error could show after the report of its failure.
exec 2>&1

step() {
    doing=$1
    echo "roost-image step: $1"
}

# As the machine goes down, systemd may drop a call.
system_state() {
    for _ in $(seq 10); do
        systemctl is-system-running | grep -vx -e unknown -e '' && return
        sleep 1
    done
}

# `reboot` returns at once, and logind may hold the shutdown back for a while.
rebooting() {
    [ "$(system_state)" = stopping ] || [ -e /run/systemd/shutdown/scheduled ] ||
        busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager \
            PreparingForShutdown 2>/dev/null | grep -q true
}

# Installers of drivers reboot, and want to be run again. Google runs this script at every boot.
ended() {
    if rebooting; then step "rebooting, to run the set-up script again"; else echo "roost-image failed: $doing"; fi
}
trap ended EXIT

doing="rebooting: the set-up script has done so $BOOTS_MAX times"
echo >>$BOOTS
[ "$(wc -l <$BOOTS)" -le $BOOTS_MAX ]

step "installing HTCondor"
sh "$stage/roost-host" --bundle "$stage" install --replace

if [ -f "$stage/setup" ]; then
    step "running the set-up script"
    # Not in the stage: /tmp may forbid running programs.
    install -m 700 "$stage/setup" /root/roost-setup
    (cd /root && DEBIAN_FRONTEND=noninteractive ./roost-setup </dev/null)
    ! rebooting || exit 0
    rm /root/roost-setup
fi

step "checking the result"
condor_version
condor_config_val DAEMON_LIST
sh "$stage/roost-host" --bundle "$stage" install
[ ! -e /usr/local/sbin/roost-guard ] || /usr/local/sbin/roost-guard

if [ "$GPUS" -gt 0 ]; then
    step "checking the GPU driver, which \`setup\` or \`base_image\` must provide"
    nvidia-smi -L
fi

step "clearing what belongs to one machine"
if command -v apt-get >/dev/null; then apt-get clean; else dnf -q clean all; fi
find /var/log/condor -type f -delete
rm $BOOTS
: >/etc/machine-id
sync

trap - EXIT
echo "roost-image ready"
