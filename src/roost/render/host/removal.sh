# shellcheck shell=sh
# Takes back what roost added. The job queue, history, logs and accounting records stay.

remove_all() {
    [ -f "$RECORDS/pool" ] || return 0
    if [ -f "$bundle/manifest" ] && [ "$(recalled pool)" != "$(records pool)" ]; then
        say "note: left alone: this host belongs to another roost pool, $(recalled pool)"
        return 0
    fi
    jobs=$(($(running_jobs) + $(children condor_schedd condor_shadow condor_dagman)))
    [ $jobs = 0 ] || [ -n "$force" ] || fail "jobs are running" "Wait for them, or evict them with --force."
    if restart_is_waiting && change "cancel the restart"; then systemctl stop roost-restart.service; fi
    for unit in $(additions service | tac); do
        if change "stop $unit"; then systemctl -q disable --now "$unit" 2>/dev/null || :; fi
    done
    close_ports
    remove_packages
    for path in $(additions managed) $(additions file); do
        if [ -e "$path" ] && [ "$path" != $PROGRAM ] && change "delete $path"; then rm -f "$path"; fi
    done
    if [ -d "$RECORDS/replaced" ] && change "put back the files that were set aside"; then
        (cd "$RECORDS/replaced" && find . ! -type d) | while read -r path; do
            mkdir -p "/${path%/*}"
            mv -f "$RECORDS/replaced/$path" "/$path"
        done
    fi
    if change "delete $PROGRAM and its records"; then
        if is_ours /opt/roost/install; then rm -rf /opt/roost/venv /var/lib/roost/state/secrets; fi
        for path in $(additions directory | tac); do rmdir "$path" 2>/dev/null || :; done
        rm -rf "$RECORDS" /var/lib/roost/salt /var/lib/roost/puppet $PROGRAM
        rmdir /opt/roost/bin /opt/roost /etc/roost /var/lib/roost 2>/dev/null || :
        systemctl daemon-reload
    fi
}

close_ports() {
    for port in $(additions firewalld); do
        if change "close port $port in firewalld"; then
            firewall-cmd -q --remove-port "$port/tcp" || :
            firewall-cmd -q --permanent --remove-port "$port/tcp" || :
        fi
    done
    for port in $(additions ufw); do
        if change "close port $port in ufw"; then quietly ufw delete allow "$port/tcp" || :; fi
    done
}

# Only HTCondor's own: by now something else may rely on the others.
remove_packages() {
    for package in $(additions package | grep condor | tac); do
        if [ -n "$(version_of "$package")" ] && change "uninstall $package"; then
            package_manager remove "$package" || fail "cannot uninstall $package"
        fi
    done
}
