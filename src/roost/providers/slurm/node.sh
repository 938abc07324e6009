#!/bin/sh
# The batch script of one allocation: an HTCondor node, until shortly before the time limit.
# It starts in the pool's directory on the cluster, and its argument is the node's id. It holds no secret.
# shellcheck disable=SC2154,SC2086  # The settings are filled in, and as_root is a list of words.
set -u
@SETTINGS@
node=$1 pool=$PWD
export PATH=/usr/local/bin:/usr/bin:/bin

fail() {
    echo "roost: $*" >&2
    exit 1
}

umask 077
home=$(mktemp -d "${scratch:-${TMPDIR:-/tmp}}/roost-$node.XXXXXX") || fail "no scratch directory"
trap 'trap "" TERM; cd /; rm -rf "$home"' EXIT
# A shell that a signal ends runs no trap for its exit.
trap 'exit 0' TERM
cd "$home" && mkdir log spool execute lock run tokens || exit 1
cp "$pool/tokens/$group" tokens/node || fail "this node does not see $pool"
release=$(cd "$pool/htcondor" && pwd -P) || fail "this node does not see HTCondor at $pool/htcondor"
libexec=$release/libexec
[ ! -d "$libexec/condor" ] || libexec=$libexec/condor

now=$(date +%s)
end=${SLURM_JOB_END_TIME:-$((now + lifetime))}
expires=$(sed -n 's/^# expires //p' tokens/node)
[ "${expires:-$end}" -ge "$end" ] || end=$expires
leaves=$((end - leaving))
[ "$leaves" -gt "$now" ] || fail "the token has run out: no controller has renewed it"

cat >condor_config <<'@MARK@'
@CONFIG@
@MARK@
cat >>condor_config <<END
LOCAL_DIR = $home
RELEASE_DIR = $release
LIBEXEC = $libexec
RoostAllocatedNode = $node
RoostLeavesAt = $leaves
END

cat >job-exit <<'@MARK@'
@JOB_EXIT@
@MARK@
cat >procd <<END
#!/bin/sh
trap '' TERM
exec '$release/sbin/condor_procd' "\$@"
END
chmod +x job-exit procd

# Only the devices that Slurm has granted, which it names by number or by UUID.
devices=$(echo "${CUDA_VISIBLE_DEVICES:-}" | tr , '\n' | head -n "$gpus" | sed 's/^[0-9]/CUDA&/')
[ "$(echo "$devices" | grep -c .)" -eq "$gpus" ] || fail "Slurm granted fewer GPUs than $gpus"
{
    echo "DetectedGPUs = \"$(echo "$devices" | paste -sd ,)\""
    for device in $devices; do
        printf '%s = [%sId = "%s"]\n' "$(echo "$device" | tr -c 'A-Za-z0-9\n' _)" "$gpu_properties" "$device"
    done
} >gpus

set -- "$release/sbin/condor_master" -f
[ "$(id -u)" != 0 ] || set -- $as_root "$@"
trap ': >ending' TERM
umask 022
env -i PATH="$PATH" HOME="${HOME:-$home}" CONDOR_CONFIG="$home/condor_config" "$@" &
master=$!
# Jobs get HTCondor's own warning first, and half of the time that is left to heed it.
(
    trap 'kill $!; exit' TERM
    sleep $((leaves - now)) &
    wait $! && kill -TERM $master
    sleep $((leaving / 2)) &
    wait $! && kill -QUIT $master
) >/dev/null 2>&1 &
timer=$!
wait $master
status=$?
# Not every cluster ends what a job leaves behind.
kill $timer 2>/dev/null
if [ -e ending ]; then
    # Slurm has told every process to end, and will soon kill them.
    sleep 1
    kill -QUIT $master 2>/dev/null
    wait $master
    status=0
fi
tail -n 40 log/MasterLog log/StartLog
# With 99, a master says that it was meant to stop.
if [ $status != 0 ] && [ $status != 99 ] || { [ ! -e ending ] && grep -qs 'died due to' log/MasterLog; }; then
    fail "HTCondor failed: $(grep -sh 'ERROR\|died due to' log/MasterLog log/StartLog | tail -n 1)"
fi
