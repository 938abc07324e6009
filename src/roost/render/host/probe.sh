# shellcheck shell=sh
# On a submit host: one small job for each node, which shows that matching, transfer and starting all work.

as_prober() { runuser -u nobody -- env HOME="$workplace" "$@"; }

probe_nodes() {
    workplace=$(mktemp -d /tmp/roost-probe.XXXXXX)
    {
        printf '%s\n' 'executable = /bin/echo' 'transfer_executable = false' 'should_transfer_files = yes' \
            'MY.RoostProbe = true' 'request_cpus = 1' 'request_memory = 16' 'request_disk = 1024' \
            'batch_name = roost-probe'
        # The job goes by itself if this script is cut short.
        say "periodic_remove = time() - QDate > $((wait_s + 60))"
        # shellcheck disable=SC2016
        printf '%s\n' 'arguments = $(node)' 'output = $(node).out' 'requirements = Machine == "$(node)"' \
            'MY.RoostProbeNode = "$(node)"' 'queue node from (' "$@" ')'
    } >"$workplace/probe.sub"
    chown nobody "$workplace"
    cd "$workplace"
    quietly as_prober condor_submit -terse probe.sub || fail "cannot submit the probe jobs"
    cluster=$(sed -n 's/^\([0-9][0-9]*\)\..*/\1/p' "$scratch/output")
    deadline=$(($(date +%s) + wait_s))
    while [ "$(date +%s)" -lt $deadline ]; do
        if condor_q "$cluster" -af RoostProbeNode JobStatus >"$scratch/queue" && look_at_slots; then
            probe_is_due || break
        fi
        sleep 1
    done
    condor_q "$cluster" -af RoostProbeNode 'HoldReason ?: LastRejMatchReason ?: "it was not started"' >"$scratch/left" || :
    condor_rm "$cluster" >/dev/null 2>&1 || :
    for node; do
        if [ "$(cat "$node.out" 2>/dev/null)" = "$node" ]; then
            say "ran: $node"
        elif grep -qxF "$node 1" "$scratch/queue" && is_in_use "$node"; then
            say "occupied: $node"
        else
            say "stuck: $node $(awk -v node="$node" '$1 == node { $1 = ""; print }' "$scratch/left")"
        fi
    done
    cd /
    rm -rf "$workplace"
}

# For each slot: its node, whether it has room for a probe, and whether something else has taken it.
look_at_slots() {
    condor_status -af Machine '(State == "Unclaimed" && Cpus > 0 && Memory >= 128) =?= true && (RoostDrain ?: (RoostClosed ?: "")) == ""' \
        '(State != "Unclaimed" && substr(RemoteUser ?: "", 0, 7) != "nobody@") =?= true' >"$scratch/slots"
}

has_room() { grep -q "^$1 true" "$scratch/slots"; }
is_in_use() { grep -q "^$1 [a-z]* true" "$scratch/slots"; }

# Jobs that were waiting take a new node first, and a probe behind them might wait for days.
probe_is_due() {
    while read -r node status; do
        case $status in
        2 | 6) return 0 ;;
        1) if has_room "$node" || ! is_in_use "$node"; then return 0; fi ;;
        esac
    done <"$scratch/queue"
    return 1
}

# A node that is full, or whose owner is at work, is healthy and yet cannot start a job.
probe() {
    look_at_slots || fail "cannot ask the collector"
    free=''
    for node; do
        case $node in *[!a-z0-9.-]*) fail "$node is not a node's name" ;; esac
        if has_room "$node"; then
            free="$free $node"
        elif grep -q "^$node " "$scratch/slots"; then
            say "occupied: $node"
        else
            say "stuck: $node it is not in the pool"
        fi
    done
    # shellcheck disable=SC2086
    [ -z "$free" ] || probe_nodes $free
}
