# shellcheck shell=sh
# Drift: what has become of the files since roost last wrote them, and configuration that is not roost's.

WRITTEN=$RECORDS/written
SHIPPED=$RECORDS/shipped
MOST_LINES=60
drifted=''

# One call of each tool for all the files, which is what keeps a dry run quick.
survey_files() {
    set --
    while read -r _ path _ _ _ source; do set -- "$@" "$path" "$source"; done <"$scratch/files"
    sums=$(sha256sum -- "$@" "$bundle/manifest" "$RECORDS/manifest" 2>/dev/null || :)
    modes=$(stat -c '%a %U  %n' -- "$@" 2>/dev/null || :)
}

# Sets $found to what a table of "VALUE  PATH" lines says of the path.
look_up() { # TABLE PATH
    found='' IFS=$NEWLINE
    for row in $1; do
        case $row in *"  $2") found=${row%%  *} && break ;; esac
    done
    unset IFS
}

surveyed_alike() { # PATH PATH
    look_up "$sums" "$1"
    one=$found
    look_up "$sums" "$2"
    [ -n "$one" ] && [ "$one" = "$found" ]
}

# Sets $standing to the file's checksum, mode and owner.
surveyed() { # PATH
    look_up "$sums" "$1"
    standing=$found
    look_up "$modes" "$1"
    standing="$standing $found"
}

record_written() {
    survey_files
    while read -r _ path _; do
        if [ -f "$path" ]; then surveyed "$path" && say "$standing  $path"; fi
    done <"$scratch/files" >"$WRITTEN.draft"
    mv -f "$WRITTEN.draft" "$WRITTEN"
}

# For a file that is not as it should be: sets $drift to what befell it, if that was not roost's doing.
find_drift() { # PATH
    drift=''
    look_up "$(recalled written)" "$1"
    was=$found
    surveyed "$1"
    if [ -z "$was" ] || [ "$was" = "$standing" ]; then
        return 0
    elif [ ! -e "$1" ]; then
        drift="was deleted"
    elif [ "${was%% *}" = "${standing%% *}" ]; then
        drift="has the mode and owner ${standing#* }, and not ${was#* }"
    else
        drift="was edited by hand"
    fi
}

# The service may have read the edit, so what it last read is no longer known.
tell_drift() { # PATH SERVICE
    say "drift: $1 $drift"
    drifted="$drifted $2 "
    [ -n "$dry_run" ] || rm -f "$RECORDS/read-$2"
}

last_read() { case $drifted in *" $1 "*) ;; *) recalled "read-$1" ;; esac; }

# What someone else wrote may hold a secret, so it is shown only if every account can read it anyway.
show_hand_edit() { # PATH OTHER
    [ -f "$1" ] || return 0
    if [ -z "$(find -L "$1" -maxdepth 0 -perm -004)" ]; then
        say "    (not shown: the file is private)"
    elif have diff; then
        diff -U0 "$1" "$2" | sed -nE -e '3,$ { /^[-+]./ { s/eyJ[A-Za-z0-9._-]{20,}/(hidden)/g' \
            -e 's/^([^=]*(password|passwd|secret|_token|_key)[[:space:]]*=).*/\1 (hidden)/I; p; }; }' |
            head -n $MOST_LINES | indent
    fi
}

package_checksums() { # PATH
    case $family in
    deb) dpkg-query -W -f '${Conffiles}\n' '*condor*' ;;
    rpm) rpm -qf --dump "$@" | awk '{ print "", $1, $4 }' ;;
    esac 2>/dev/null || :
}

# `up` leaves these alone, so they are only told of. A copy of each sound one is kept, to compare with later.
examine_other_config() {
    set +f
    set -- /etc/condor/condor_config /etc/condor/condor_config.local "$CONFIG_DIR"/*
    set -f
    for path; do
        shift
        case $path in *roost* | *~ | *.rpmsave | *.rpmnew | *.dpkg-* | *[[:space:]\\]*) continue ;; esac
        if [ -f "$path" ] && ! is_ours "$path"; then set -- "$@" "$path"; fi
    done
    [ $# -gt 0 ] || return 0
    shipped=$(package_checksums "$@")
    if [ "$family" = deb ]; then md5sum "$@"; else sha256sum "$@"; fi | while read -r sum path; do
        case $shipped in
        *" $path $sum"*) [ -n "$dry_run" ] || install -D -m 600 "$path" "$SHIPPED$path" ;;
        *" $path "*) tell_other_config "$path" "differs from its package" "$SHIPPED$path" ;;
        *) is_shipped "$path" || tell_other_config "$path" "was added by hand" /dev/null ;;
        esac
    done
}

tell_other_config() { # PATH WHAT ORIGINAL
    [ -n "$dry_run" ] && is_in_service || return 0
    say "foreign: $1 $2"
    if [ -e "$3" ]; then show_hand_edit "$1" "$3"; fi
}
