# shellcheck shell=sh
# Services. Each is refreshed when its files differ from those that it last read.

# For each of the bundle's units, lines of: UNIT PROPERTY=VALUE.
unit_states() {
    set -- roost-restart.service condor.service
    for word in $(records service); do case $word in condor.service) ;; *.*) set -- "$@" "$word" ;; esac; done
    systemctl show -p ActiveState -p UnitFileState -p MainPID "$@" 2>/dev/null | while read -r line; do
        if [ -n "$line" ]; then say "$1 $line"; else shift; fi
    done
}

was_seen() { case $NEWLINE$seen_units in *"$NEWLINE$1"*) ;; *) return 1 ;; esac; }

is_active() {
    if [ -n "$looked" ] && was_seen "$1 ActiveState=active"; then return 0; fi
    if [ -n "$looked" ] && was_seen "$1 ActiveState=inactive"; then return 1; fi
    systemctl -q is-active "$1" 2>/dev/null
}

is_enabled() {
    if [ -n "$looked" ] && was_seen "$1 UnitFileState=enabled"; then return 0; fi
    systemctl -q is-enabled "$1" 2>/dev/null
}

restart_is_waiting() { [ "$action" != restart-when-empty ] && is_active roost-restart.service; }

# Lines of: PID NAME. The kernel's own list saves reading every process. It can miss one while another
# exits, so no action is based on it.
processes_of() { # PARENT
    listed=/proc/$1/task/$1/children
    if [ -z "$looked" ] || [ ! -r "$listed" ]; then
        pgrep -l -P "$1" 2>/dev/null || :
        return 0
    fi
    read -r pids <"$listed" || :
    for pid in $pids; do
        if { read -r program <"/proc/$pid/comm"; } 2>/dev/null; then say "$pid $program"; fi
    done
}

# The pool's own daemons, by parent: a job or a user may be running another HTCondor.
master_children() {
    case $seen_units in
    *"condor.service MainPID="*) master=${seen_units#*"${NEWLINE}condor.service MainPID="} ;;
    *) master=$(systemctl show -p MainPID --value condor.service 2>/dev/null || :) ;;
    esac
    master=${master%%[!0-9]*}
    [ "${master:-0}" = 0 ] || processes_of "$master"
}

daemon_pid() {
    # shellcheck disable=SC2046,SC2086
    if [ -n "$looked" ]; then set -- "$1" $seen_daemons; else set -- "$1" $(master_children); fi
    daemon=$1
    shift
    while [ $# -gt 1 ]; do
        [ "$2" != "$daemon" ] || say "$1"
        shift
    done
}

children() { # DAEMON NAME...
    count=0 parents=$(daemon_pid "$1")
    shift
    for parent in $parents; do
        for word in $(processes_of "$parent"); do
            case " $* " in *" $word "*) count=$((count + 1)) ;; esac
        done
    done
    say $count
}

# Those that a restart would kill. The schedd's own starters are jobs of the local universe.
running_jobs() { say $(($(children condor_startd condor_starter) + $(children condor_schedd condor_starter))); }

# What the files of a service hold, or will hold; optionally only those below some directories.
contents() ( # UNIT [DIRECTORY...]
    unit=$1
    shift
    below=${*:-/}
    set --
    while read -r _ path _ _ service source; do
        [ "$service" = "$unit" ] || continue
        for directory in $below; do
            case $path in *"$directory"*) ;; *) continue ;; esac
            if [ -f "$source" ]; then set -- "$@" "$source"; elif [ -f "$path" ]; then set -- "$@" "$path"; fi
            break
        done
    done <"$scratch/files-by-path"
    [ $# = 0 ] || exec cat "$@"
)

fingerprint() { printf '%.32s\n' "$(sha256sum)"; }
knobs_fingerprint() { # NAMES [|OTHER_LINES]
    contents condor.service "$CONFIG_DIR/" | grep -iE "^\s*(([A-Z_]+\.)?($1)\s*@?=${2-})" | fingerprint
}
revocations() { knobs_fingerprint SEC_TOKEN_REVOCATION_EXPR; }

restart_fingerprint() {
    {
        knobs_fingerprint "$(records restart-knobs)" '|use\s+(ROLE|FEATURE\s*:.*(GPUs|Slot))'
        contents condor.service /etc/systemd/ /passwords.d/
    } | fingerprint
}

control() { # VERB UNIT
    systemctl daemon-reload
    systemctl reset-failed "$2" 2>/dev/null || :
    quietly systemctl "$1" "$2" 2>/dev/null && return
    journalctl -q -o cat -n 12 -u "$2" | indent >&2
    fail "$2 did not $1" "See: journalctl -u $2"
}

enable_unit() {
    if ! is_enabled "$1" && change "start $1 at boot"; then control enable "$1"; fi
}

stop_stale_services() {
    for unit in $(additions service); do
        if [ -z "$(lines_after "$unit" "$(records service)")" ] && is_enabled "$unit"; then
            if change "stop $unit"; then systemctl -q disable --now "$unit"; fi
        fi
    done
}

converge_services() {
    records service >"$scratch/services"
    while read -r unit verb; do
        [ -n "$dry_run" ] || added service "$unit"
        enable_unit "$unit"
        if [ "$unit" = condor.service ]; then converge_condor; else converge_service "$unit" "$verb"; fi
    done <"$scratch/services"
}

converge_service() { # UNIT VERB
    wanted=$(contents "$1" | fingerprint)
    if ! is_active "$1"; then
        set -- "$1" start
    elif [ "$wanted" = "$(last_read "$1")" ]; then
        return 0
    fi
    if change "$2 $1"; then
        control "$2" "$1"
        remember "read-$1" "$wanted"
    fi
}

converge_condor() {
    [ -n "$dry_run" ] || quietly condor_config_val DAEMON_LIST ||
        fail "HTCondor cannot read its configuration" "Mend the knob named above. The daemons were left as they are."
    if [ -n "$force" ] && restart_is_waiting && change "stop waiting for jobs"; then
        systemctl stop roost-restart.service
        remember started-with ''
    fi
    if ! is_active condor.service; then
        if change "start HTCondor"; then restart_condor; fi
    elif restart_is_waiting; then
        say "waiting: HTCondor restarts when its $(running_jobs) running job(s) have ended"
        apply_revocations
    elif ! condor_is_current || [ -n "$moved" ] || [ "$(restart_fingerprint)" != "$(recalled started-with)" ]; then
        if change "restart HTCondor, without evicting any job"; then restart_when_empty; fi
    else
        reload_condor
        apply_revocations
    fi
}

reload_condor() {
    [ "$(contents condor.service | fingerprint)" != "$(last_read condor.service)" ] || return 0
    change "reload condor.service" || return 0
    stopped=$(stopped_daemons)
    begin_trial
    control reload condor.service
    remember read-condor.service "$(contents condor.service | fingerprint)"
    # The master waits up to an hour before it tries again a daemon that keeps dying.
    for daemon in $stopped; do quietly condor_on -daemon "$daemon" 2>/dev/null || :; done
}

# A collector checks a token once, and then keeps the session. No job depends on it running.
apply_revocations() {
    [ -n "$(daemon_pid condor_collecto)" ] && [ "$(revocations)" != "$(recalled revocations)" ] || return 0
    if change "restart the collector, to end the sessions of revoked tokens"; then
        quietly condor_restart -daemon collector || fail "cannot restart the collector"
        remember revocations "$(revocations)"
    fi
}

stop_taking_jobs() {
    # If the startd does not listen, it is waited for all the same: late is better than a lost job.
    quietly condor_off -peaceful -daemon startd 2>/dev/null
}

restart_when_empty() {
    if [ -z "$force" ] && [ -n "$(daemon_pid condor_startd)" ]; then
        stop_taking_jobs || :
        for _ in $(seq 60); do
            if [ -z "$(daemon_pid condor_startd)" ] || [ "$(running_jobs)" != 0 ]; then break; fi
            sleep 0.5
        done
    fi
    if [ -n "$force" ] || [ "$(running_jobs)" = 0 ]; then
        restart_condor
    else
        quietly systemd-run --collect --unit roost-restart --description "Restart HTCondor once no job runs" \
            $PROGRAM restart-when-empty
        say "waiting: HTCondor restarts when its $(running_jobs) running job(s) have ended"
        apply_revocations
    fi
}

await_last_job() {
    while [ "$(running_jobs)" != 0 ]; do sleep 2; done
}

# This is a fast shutdown, the one kind that leaves a schedd's jobs running for it to reconnect to.
restart_condor() {
    upgraded=yes
    condor_is_current || package_manager install "$(condor_candidate)" || upgraded=''
    begin_trial
    control restart condor.service
    remember started-with "$(restart_fingerprint)"
    remember read-condor.service "$(contents condor.service | fingerprint)"
    remember revocations "$(revocations)"
    [ -n "$upgraded" ] || fail "cannot install $(wanted_condor)" "HTCondor $(version_of condor) runs on."
}

is_listed() { # KIND
    if [ "$1" = startd ]; then ours=$(ours_since_trial); else ours="Machine == \"$machine\""; fi
    timeout 20 condor_status "-$1" -af Machine -constraint "$ours" 2>"$scratch/refusal" | grep -q .
}

# condor_master stays up, and exits 0, when its node cannot join. Only the collector knows.
await_membership() {
    machine=$(condor_config_val FULL_HOSTNAME)
    deadline=$(($(date +%s) + wait_s)) refusals=0 misses=0
    kinds=master
    if has_role submit; then kinds="$kinds schedd"; fi
    if has_role execute; then kinds="$kinds startd"; fi
    for kind in $kinds; do
        until is_listed "$kind"; do
            check_daemons_live
            if grep -qE 'AUTHENTICATE|DENIED' "$scratch/refusal"; then refusals=$((refusals + 1)); fi
            if [ "$(date +%s)" -ge $deadline ] || [ $refusals -ge 5 ]; then explain_absence "$kind"; fi
            # A daemon's first update to a restarted collector is lost with its old session, and its next is
            # a minute or more away. A reload sends one now.
            misses=$((misses + 1))
            if [ "$kind" = master ] && [ $misses = 8 ]; then systemctl reload condor.service 2>/dev/null || :; fi
            sleep 1
        done
    done
}

explain_absence() {
    managers=$(condor_config_val COLLECTOR_HOST)
    if grep -qE 'AUTHENTICATE|DENIED' "$scratch/refusal"; then
        fail "$managers refused this host's token" \
            "It has expired, was revoked or is another pool's; or this host's clock is wrong."
    elif [ -s "$scratch/refusal" ]; then
        head -n 3 "$scratch/refusal" | indent >&2
        fail "cannot reach $managers" "Check the name, and that TCP port 9618 is open from here to there."
    fi
    show_last_words
    fail "the $1 daemon did not appear in the pool within $wait_s s" "See the logs in $(condor_config_val LOG)."
}
