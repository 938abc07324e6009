# shellcheck shell=sh
# Maintenance. All that a drain or a reboot must remember is on the host, so any admin can go on with it.

DRAIN_FILE=$CONFIG_DIR/99-roost-drain.conf
REBOOT_DUE=/run/roost-reboot-due # Gone once the host has booted again.

# Returns once the startd goes by the file, so that no job starts after this.
tell_startd() { # REASON, or nothing for an open node
    startd=$(daemon_pid condor_startd)
    [ -n "$startd" ] || return 0
    kill -HUP "$startd"
    wanted=$(condor_config_val RoostDrain 2>/dev/null) || wanted='Not defined*'
    [ -z "$1" ] || [ "$wanted" != 'Not defined*' ] ||
        fail "HTCondor does not read $DRAIN_FILE" "See what 'condor_config_val START' says."
    for _ in $(seq 120); do
        heard=$(timeout 20 condor_config_val -startd RoostDrain 2>&1 </dev/null || :)
        case $heard in "$wanted") return 0 ;; 'Not defined'*) [ -n "$1" ] || return 0 ;; esac
        [ -n "$(daemon_pid condor_startd)" ] || return 0
        sleep 0.5
    done
    fail "its startd has not taken up the change: $heard" "See its StartLog, and run the command again."
}

close_node() {
    {
        head -c -1 <<'END'
@DRAIN_SETTINGS@
END
        say "$reason"
    } >"$scratch/drain"
    added file $DRAIN_FILE
    place "$scratch/drain" $DRAIN_FILE 644 root
    tell_startd "$reason"
}

open_node() {
    rm -f $DRAIN_FILE
    tell_startd ''
    rm -f "$RECORDS/reboot" "$RECORDS/closed-to-reboot" $REBOOT_DUE
}

# Takes the host as far through its reboot as it can go now, and says where it stands.
advance_reboot() {
    if [ ! -f "$RECORDS/reboot" ]; then
        say "reboot: done"
    elif [ ! -f $REBOOT_DUE ]; then
        rejoin
    elif [ -s $REBOOT_DUE ]; then
        say "reboot: begun"
    else
        if [ -f $DRAIN_FILE ]; then tell_startd closed; else remember closed-to-reboot '' && close_node; fi
        say "jobs: $(running_jobs)"
        if [ "$(running_jobs)" != 0 ] || restart_is_waiting; then say "reboot: emptying" && return; fi
        remember reboot "$(date +%s)"
        sync -f "$RECORDS" || :
        # A little later, so that this answer gets out.
        quietly systemd-run --collect --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot ||
            fail "cannot reboot"
        say begun >$REBOOT_DUE
        say "reboot: begun"
    fi
}

rejoin() {
    trial_began=$(recalled reboot) wait_s=10
    await_membership
    check_cores_offered
    # An update that breaks this host would break the rest too.
    unsound=$(timeout 20 condor_status -constraint "$(ours_since_trial)" -af 'RoostClosed ?: ""') ||
        fail "cannot ask the collector"
    [ -z "$unsound" ] || fail "it takes no jobs: ${unsound%%"$NEWLINE"*}" "See: roost why $machine"
    if [ -f "$RECORDS/closed-to-reboot" ]; then open_node; else rm -f "$RECORDS/reboot"; fi
    if [ -f $DRAIN_FILE ]; then say "note: it was drained before, and stays so"; fi
    say "reboot: done"
}

maintain() {
    is_in_service || fail "this host is not in the pool" "Run 'roost up'."
    bundle=$RECORDS
    [ "$action" = reboot-show ] || take_lock
    case $action in
    drain) rm -f "$RECORDS/closed-to-reboot" && close_node ;;
    reopen) open_node ;;
    reboot-show) if [ -f "$RECORDS/reboot" ]; then say "reboot: due"; fi ;;
    reboot-mark) : >$REBOOT_DUE && remember reboot "$(date +%s)" ;;
    reboot-unmark) rm -f "$RECORDS/reboot" $REBOOT_DUE ;;
    # For a host that is to stay as it is for now.
    reboot-defer) if [ -f "$RECORDS/closed-to-reboot" ] && [ -f $REBOOT_DUE ] && [ ! -s $REBOOT_DUE ]; then
        rm -f $DRAIN_FILE "$RECORDS/closed-to-reboot"
        tell_startd ''
    fi ;;
    reboot-advance) advance_reboot ;;
    esac
}
