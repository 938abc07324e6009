# shellcheck shell=sh
# Files. roost adds its own and edits none; whatever is in the way is set aside, and comes back at the end.

# Each file that this host should have, as: KIND PATH MODE OWNER SERVICE SOURCE. The source may not exist.
wanted_files() {
    records file | while read -r path mode owner service host unless; do
        [ "$unless" = - ] || [ ! -e "$unless" ] || continue
        case $host in
        -) say "file $path $mode $owner $service $bundle/files$path" ;;
        "$name" | "$name".* | "${name%%.*}") say "file $path $mode $owner $service $bundle/hosts/$host$path" ;;
        esac
    done | awk '!seen[$2]++'
    if [ -n "$name" ]; then
        say "file $NAME_FILE 644 root condor.service $scratch/name.conf"
        records secret | while read -r path mode owner service secret; do
            say "secret $path $mode $owner $service $scratch/secrets/$secret"
        done
    fi
    say "program $PROGRAM 755 root - $0"
}

stage_files() {
    printf '%s\n' "# Written by roost: this name holds whatever /etc/hosts and DNS say." \
        "NETWORK_HOSTNAME = $name" >"$scratch/name.conf"
    if [ -d "$secrets" ]; then cp -R "$secrets/." "$scratch/secrets"; else mkdir "$scratch/secrets"; fi
    if [ -n "$token_file" ]; then
        token=$(cat -- "$token_file" | tr -cd 'A-Za-z0-9._-')
        case $token in
        eyJ*.*.*) say "$token" >"$scratch/secrets/token" ;;
        *) fail "$token_file holds no token" "Get one from: roost token $(records group) --format token" ;;
        esac
    fi
    wanted_files >"$scratch/files"
    sort -k 2 "$scratch/files" >"$scratch/files-by-path"
}

check_secrets() {
    while read -r kind path _ _ _ source; do
        [ "$kind" != secret ] || [ -f "$source" ] || { [ -f "$path" ] && [ "$(recalled pool)" = "$(records pool)" ]; } ||
            fail "the secret '${source##*/}' was not given" "Use --token-file FILE, or --secrets DIRECTORY."
    done <"$scratch/files"
}

check_shared() {
    records shared | while read -r directory; do
        [ -d "$directory" ] || fail "the shared directory $directory is missing" \
            "Mount it, or take it out of filesystems.shared."
    done
}

is_ours() { was_added "managed $1"; }

is_shipped() {
    case $family in deb) dpkg-query -S "$1" ;; rpm) rpm -qf "$1" ;; esac >/dev/null 2>&1
}

# AP and LOCAL are keys that HTCondor makes for itself.
foreign_files() {
    find $CONFIG_DIR /etc/condor/tokens.d /etc/condor/passwords.d /etc/condor/condor_config.local \
        ! -type d ! -name '*roost*' ! -name '.*' ! -name AP ! -name LOCAL 2>/dev/null | sort | while read -r path; do
        if ! is_shipped "$path" || grep -qiE '^ *(DAEMON_LIST|CONDOR_HOST|use +role)' "$path"; then
            say "$path"
        fi
    done
}

set_aside() {
    mkdir -p "$RECORDS/replaced${1%/*}"
    mv -f "$1" "$RECORDS/replaced$1"
}

# An HTCondor that is installed but was never set up is simply used.
deal_with_old_install() {
    [ "$(recalled pool)" != "$(records pool)" ] || return 0
    if have condor_master && [ -z "$(version_of condor)" ] && ! is_shipped "$(command -v condor_master)"; then
        fail "an HTCondor that is not from a package is in the way: $(command -v condor_master)" "Remove it."
    fi
    if [ -n "$(recalled pool)" ]; then
        [ -n "$replace" ] || fail "this host belongs to another roost pool, $(recalled pool)" \
            "Take that pool up with 'roost attach', or move the host to this pool with --replace."
        change "leave the pool $(recalled pool)" || :
    else
        foreign_files >"$scratch/foreign"
        [ ! -s "$scratch/foreign" ] || [ -n "$replace" ] ||
            fail "an old HTCondor set-up is in the way: $(head -n 5 "$scratch/foreign" | paste -sd ' ')" \
                "With --replace these files are kept in $RECORDS/replaced, and running jobs finish first."
        while read -r path; do
            if change "set aside $path"; then set_aside "$path"; fi
        done <"$scratch/foreign"
    fi
    if change "add this host to the pool"; then remember pool "$(records pool)"; fi
}

converge_directories() {
    records directory >"$scratch/directories"
    while read -r path mode owner; do
        [ "$(stat -c '%a %U' "$path" 2>/dev/null)" != "$mode $owner" ] || continue
        if change "make the directory $path"; then
            [ -d "$path" ] || added directory "$path"
            install -d -m "$mode" -o "$owner" -g "$(id -g "$owner")" "$path"
            if have restorecon; then restorecon "$path" || :; fi
        fi
    done <"$scratch/directories"
}

show_difference() { # PATH SOURCE
    if have diff; then diff -U0 "$1" "$2" | sed -n '3,$ { /^[-+]./p; }' | indent; fi
}

converge_files() {
    survey_files
    while read -r kind path mode owner service source; do
        if [ ! -f "$source" ]; then
            # Salt has written it, or it is a secret that the host already has.
            if [ -f "$path" ]; then [ -n "$dry_run" ] || added managed "$path"; else change "write $path" || :; fi
            continue
        fi
        # One that was right before roost came stays the site's own.
        look_up "$modes" "$path"
        if [ "$found" = "$mode $owner" ] && surveyed_alike "$source" "$path"; then continue; fi
        change "write $path" || :
        find_drift "$path"
        [ -z "$drift" ] || tell_drift "$path" "$service"
        if [ "$kind" = file ] && [ -n "$drift" ]; then
            show_hand_edit "$path" "$source"
        elif [ "$kind" = file ] && [ -f "$path" ]; then
            show_difference "$path" "$source"
        fi
        [ -z "$dry_run" ] || continue
        if [ -e "$path" ] && ! is_ours "$path"; then set_aside "$path"; fi
        added managed "$path"
        place "$source" "$path" "$mode" "$owner"
    done <"$scratch/files"
    [ -n "$dry_run" ] || record_written
    examine_other_config
}

drop_stale_files() {
    kept=' '
    while read -r _ path _; do kept="$kept$path "; done <"$scratch/files"
    for path in $(additions managed); do
        case $kept in *" $path "*) continue ;; esac
        if [ -e "$path" ] && change "delete $path"; then rm -f "$path"; fi
    done
}

# Daemons keep the sessions that the old group's token opened, and the collector would refuse their ads.
note_change_of_group() {
    ! surveyed_alike "$bundle/manifest" "$RECORDS/manifest" || return 0
    case $(records group "$RECORDS") in '' | "$(records group)") return 0 ;; esac
    moved=yes
    [ -n "$dry_run" ] || remember started-with ''
}

# Kept for what happens without the bundle: a restart that waits for jobs, and removal.
keep_manifest() {
    note_change_of_group
    if ! surveyed_alike "$bundle/manifest" "$RECORDS/manifest" && change "write $RECORDS/manifest"; then
        place "$bundle/manifest" "$RECORDS/manifest" 600 root
    fi
    [ -n "$dry_run" ] || [ -z "$name" ] || remember name "$name"
}

open_ports() {
    for port in $(records port); do
        if have firewall-cmd && firewall-cmd -q --state; then
            if ! firewall-cmd -q --permanent --query-port "$port/tcp" && change "open port $port in firewalld"; then
                added firewalld "$port"
                firewall-cmd -q --add-port "$port/tcp"
                firewall-cmd -q --permanent --add-port "$port/tcp"
            fi
        elif have ufw && ufw status | grep -q '^Status: active'; then
            # Any rule for the port is the site's own decision, and may be narrower than ours.
            if ! ufw status | grep -qE "^$port(/tcp)? " && change "open port $port in ufw"; then
                added ufw "$port"
                quietly ufw allow "$port/tcp"
            fi
        fi
    done
}
