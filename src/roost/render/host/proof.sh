# shellcheck shell=sh
# A change stands only once HTCondor has run well on it. Until then, what the host had is kept as a bundle.

GOOD=$RECORDS/good
SETTLE_S=5

# Made from the files in place, so it does not matter which roost, or Salt, wrote them.
keep_last_good() (
    [ -z "$dry_run" ] && [ ! -d "$GOOD" ] && is_in_service || return 0
    bundle=$RECORDS/good.draft
    rm -rf "$bundle"
    mkdir -p "$bundle/secrets"
    cp "$RECORDS/manifest" "$bundle/manifest"
    wanted_files | while read -r kind path _ _ _ source; do
        [ "$kind" != secret ] || source=$bundle/secrets/${source##*/}
        case $source in "$bundle"/*) [ ! -f "$path" ] || install -D -m 600 "$path" "$source" ;; esac
    done
    mv "$bundle" "$GOOD"
)

is_in_service() {
    [ "$(recalled pool)" = "$(records pool)" ] && [ -f "$RECORDS/manifest" ] && [ -f "$RECORDS/started-with" ]
}

# What roost chooses a canary by.
report_standing() {
    is_in_service || return 0
    say "jobs: $(running_jobs)"
    if [ -d "$GOOD" ]; then say "standing: unproved"; fi
    if was_refused; then say "standing: refused"; fi
    if ! is_active condor.service || [ -n "$(stopped_daemons)" ]; then say "standing: sick"; fi
}

stopped_daemons() {
    if has_role execute && [ -z "$(daemon_pid condor_startd)" ]; then say startd; fi
    if has_role submit && [ -z "$(daemon_pid condor_schedd)" ]; then say schedd; fi
    if has_role manager && [ -z "$(daemon_pid condor_collecto)" ]; then say collector; fi
}

# Called just before HTCondor reads a change, so that no older fault or ad is taken for a result of it.
begin_trial() {
    trial_began=$(date +%s)
    find "$(condor_config_val LOG)" -maxdepth 1 -name '*Log' -printf '%p %s\n' >"$scratch/marks" 2>/dev/null || :
}

logged() { # LOG
    log=$(condor_config_val LOG)/$1
    [ -f "$log" ] || return 0
    from=$(awk -v file="$log" '$1 == file { print $2 }' "$scratch/marks" 2>/dev/null || :)
    [ "${from:-0}" -le "$(stat -c %s "$log")" ] || from=0
    tail -c "+$((${from:-0} + 1))" "$log"
}

show_last_words() {
    for log in StartLog SchedLog CollectorLog NegotiatorLog SharedPortLog MasterLog; do
        logged $log | grep -E '\bERROR\b|exited with status [1-9]|died due to' | tail -n 2 | indent >&2
    done
}

# The master restarts a daemon that dies, so only its log tells.
check_daemons_live() {
    [ -n "$trial_began" ] || return 0
    died=$(logged MasterLog | awk '/STARTING UP/ { name = "" }
        /The [A-Z_]+ \(pid [0-9]+\) (exited with status [1-9]|died due to)/ { sub(/.*The /, ""); name = tolower($1) }
        END { print name }')
    is_active condor.service || died=master
    [ -n "$died" ] || return 0
    show_last_words
    fail "the $died died" "Mend the setting that it names. Its logs are in $(condor_config_val LOG)."
}

# A startd that cannot use its directory, or has no slot, may run on and advertise all the same.
check_cores_offered() {
    # Its slots' ads may come a little after its own.
    for _ in $(seq 15); do
        timeout 20 condor_status -constraint "$(ours_since_trial)" >"$scratch/slots" \
            -af 'SlotBrokenReason =?= undefined && TotalSlotCpus > 0' 'SlotBrokenReason ?: ""' || :
        [ ! -s "$scratch/slots" ] || break
        sleep 1
    done
    ! grep -q '^true' "$scratch/slots" || return 0
    sed -n 's/^[a-z]* \(..*\)/\1/p' "$scratch/slots" | sort -u | indent >&2
    show_last_words
    fail "the startd offers no cores" "Mend the setting that it names."
}

# It is no reason to roll back: the node may really be broken, and would then take jobs again.
tell_if_closed() {
    grep -qs '^RoostClosed' "$CONFIG_DIR/50-roost.conf" || return 0
    for _ in $(seq 15); do
        closed=$(timeout 20 condor_status -constraint "$(ours_since_trial)" -af RoostClosed | head -n 1)
        case $closed in
        *"have not run yet") sleep 1 ;;
        "its "*) say "note: it takes no jobs: $closed" && break ;;
        *) break ;;
        esac
    done
}

ours_since_trial() {
    say "Machine == \"$machine\" && (DaemonLastReconfigTime ?: DaemonStartTime) >= ${trial_began:-0}"
}

prove() {
    [ -z "$dry_run" ] && [ "$wait_s" != 0 ] && ! restart_is_waiting || return 0
    await_membership
    if [ -n "$trial_began" ] && [ -d "$GOOD" ]; then sleep $SETTLE_S; fi
    check_daemons_live
    if has_role execute; then check_cores_offered; tell_if_closed; fi
    rm -rf "$GOOD"
    say "member: $machine"
}

roll_back() {
    [ -d "$GOOD" ] || return 0
    cp -R "$GOOD" "$scratch/bundle"
    bundle=$scratch/bundle secrets=$scratch/bundle/secrets
    choose_name
    stage_files
    activate
    rm -rf "$GOOD"
    say "restored: $name"
}

# Nobody is watching, so a failure is kept for the next `apply` of the same files to tell.
restart_and_prove() {
    set +e
    (
        set -e
        restart_condor
        prove
    ) 2>"$scratch/failure"
    status=$?
    set -e
    [ $status != 0 ] && [ -d "$GOOD" ] || return $status
    remember refused "$(contents condor.service | fingerprint)"
    cp "$scratch/failure" "$RECORDS/refusal"
    rm -rf "$scratch/secrets"
    roll_back
}

was_refused() { [ -f "$RECORDS/refused" ] && [ "$(recalled refused)" = "$(contents condor.service | fingerprint)" ]; }

tell_refusal() {
    refused=$(if was_refused; then recalled refusal; fi)
    rm -f "$RECORDS/refused" "$RECORDS/refusal"
    [ -n "$refused" ] || return 0
    say "$refused" | sed 's/^error: .*/& when it restarted after its jobs, and was rolled back/' >&2
    exit 1
}
