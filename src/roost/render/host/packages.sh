# shellcheck shell=sh
# Packages. Only signed ones: no step turns a signature check off.

UPSTREAM=https://htcss-downloads.chtc.wisc.edu/repo
DEFAULT_SERIES=25
OLDEST_SERIES=23
DELEGATING_SERIES=24

# Of those that are installed among the bundle's, as: NAME VERSION.
package_versions() {
    set -- condor
    for entry in $(records package); do entry=${entry#\?} && set -- "$@" "${entry#*:}"; done
    case $family in
    deb) lines_after installed "$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\n' "$@" 2>/dev/null)" ;;
    rpm) rpm -q --qf '%{NAME} %{VERSION}-%{RELEASE}\n' "$@" || : ;;
    esac
}

version_of() {
    [ -z "$looked" ] || { lines_after "$1" "$seen_packages" && return; }
    case $family in
    deb) dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null | sed -n 's/^installed //p' ;;
    rpm) if rpm -q --quiet "$1"; then rpm -q --qf '%{VERSION}-%{RELEASE}\n' "$1"; fi ;;
    esac
}

versions_on_offer() {
    case $family in
    deb) apt-cache madison "$1" 2>/dev/null | awk '/Packages$/ { print $3 }' ;;
    rpm) dnf -q -y repoquery --qf '%{VERSION}-%{RELEASE}\n' "$1" 2>/dev/null </dev/null | grep . || : ;;
    esac
}

in_series() { # VERSION
    series=$(records series)
    case $series in
    '') [ "${1%%.*}" -ge $OLDEST_SERIES ] 2>/dev/null ;;
    *.x) case $1 in "${series%.x}".[1-9]*) ;; *) return 1 ;; esac ;;
    *) case $1 in "$series".*) ;; *) return 1 ;; esac ;;
    esac
}

condor_is_current() { in_series "$(version_of condor)"; }

# What to ask the package manager for: the newest HTCondor of the series, if there is one.
condor_candidate() {
    for version in $(versions_on_offer condor | sort -rV); do
        if in_series "$version"; then
            if [ "$family" = deb ]; then say "condor=$version"; else say "condor-$version"; fi
            return
        fi
    done
}

refresh_indexes() {
    [ "$family" = deb ] || return 0
    # A machine that has just booted is often updating itself, and `update` does not wait for the lock.
    for attempt in 1 2 3 4 5 6 7 8 9 10 11 12; do
        quietly apt-get update 2>"$scratch/update" && return
        grep -q 'Could not get lock' "$scratch/update" || break
        sleep "$attempt"
    done
    say "note: apt-get update failed, so the package lists may be old"
    cat "$scratch/update" || :
}

package_manager() {
    case $family in
    deb)
        [ -z "$(dpkg --audit)" ] || quietly dpkg --force-confold --configure -a || :
        quietly apt-get -y -q --no-install-recommends --allow-downgrades \
            -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold "$@"
        ;;
    rpm) quietly dnf -y -q --setopt=install_weak_deps=False "$@" ;;
    esac
}

install_packages() {
    for package; do [ -n "$(version_of "${package%%[=]*}")" ] || added package "${package%%[=]*}"; done
    package_manager install "$@" || fail "cannot install $*" "Mend the host's package sources or its network."
}

add_repository() {
    base=$(records repository)
    base=${base:-$UPSTREAM}
    channel=$(records series)
    case ${channel:=$DEFAULT_SERIES} in *.0) ;; *.*) channel=${channel%.*}.x ;; *) channel=$channel.0 ;; esac
    "add_${family}_repository" "$base" "$channel"
}

add_deb_repository() {
    case $(os family) in *" ubuntu "*) system=ubuntu ;; *) system=debian ;; esac
    key=/etc/apt/keyrings/roost-htcondor.asc list=/etc/apt/sources.list.d/roost-htcondor.list
    have curl || install_packages curl ca-certificates
    quietly curl -fsSL --proto =https,file --max-time 60 --retry 2 -o "$scratch/key" "$1/keys/HTCondor-$2-Key" ||
        fail "no source of this host offers $(wanted_condor), and $1 cannot be reached" \
            "Let the host reach it, or set htcondor.repository to a mirror."
    say "deb [signed-by=$key] $1/$system/$2 $(os codename) main" >"$scratch/list"
    added file $key
    added file $list
    place "$scratch/key" $key 644 root
    place "$scratch/list" $list 644 root
    refresh_indexes
}

add_rpm_repository() {
    # HTCondor needs packages from EPEL, which needs some from CodeReady Builder.
    if [ -z "$(version_of epel-release)" ]; then
        [ -n "$(versions_on_offer epel-release)" ] ||
            fail "HTCondor needs EPEL, which this host does not offer" "Enable EPEL and CodeReady Builder."
        install_packages epel-release dnf-plugins-core
        quietly crb enable || fail "cannot enable CodeReady Builder" "Enable it by hand."
    fi
    list=/etc/yum.repos.d/roost-htcondor.repo
    printf '%s\n' '[roost-htcondor]' "name=HTCondor $2" "baseurl=$1/$2/el$(os major)/\$basearch/release" \
        gpgcheck=1 repo_gpgcheck=1 "gpgkey=$1/keys/RPM-GPG-KEY-HTCondor-$2" priority=90 >"$scratch/list"
    added file $list
    place "$scratch/list" $list 644 root
}

wanted_condor() {
    series=$(records series)
    say "HTCondor${series:+ $series}"
}

# Makes sure that the series is on offer: from a named mirror, the host's own sources, or HTCondor's.
find_condor() {
    refresh_indexes
    case $(records repository) in
    system) ;;
    '') [ -n "$(condor_candidate)" ] || add_repository ;;
    *) add_repository ;;
    esac
    candidate=$(condor_candidate)
    [ -n "$candidate" ] || fail "no source of this host offers $(wanted_condor)" \
        "Change htcondor.series or htcondor.repository. On offer: $(versions_on_offer condor | xargs)"
}

missing_packages() {
    for entry in $(records package); do
        package=${entry#\?}
        case $package in "$family":*) package=${package#*:} ;; *:*) continue ;; esac
        [ -z "$(version_of "$package")" ] || continue
        case $entry in \?*) [ -n "$(versions_on_offer "$package")" ] || continue ;; esac
        say "$package"
    done
}

is_fetched() { restart_is_waiting && [ "$(recalled fetched)" = "$(wanted_condor)" ]; }

# Said with the plan, before anything is changed.
warn_of_old_gateway() {
    has_role gateway || return 0
    if condor_is_current; then coming=$(version_of condor); else coming=$(condor_candidate | sed 's/^condor.//'); fi
    coming=${coming:-$(records series)}
    [ -z "$coming" ] || [ "${coming%%.*}" -ge $DELEGATING_SERIES ] ||
        say "warning: this gateway's HTCondor, $coming, may not receive the proxies that pilots carry;" \
            "set htcondor.series to $DELEGATING_SERIES or later"
}

converge_packages() {
    warn_of_old_gateway
    installed=$(version_of condor) refreshed=''
    if [ -z "$installed" ]; then
        if change "install $(wanted_condor)"; then
            find_condor
            refreshed=yes
            added package condor
            package_manager install "$candidate" ||
                fail "cannot install $candidate" "Mend the host's package sources or its network."
        fi
    elif ! condor_is_current && ! is_fetched && change "fetch $(wanted_condor) to replace $installed"; then
        # Installing it restarts the daemons, so that waits for the jobs. Failing to fetch must not.
        find_condor
        if [ "$family" = deb ]; then only=--download-only; else only=--downloadonly; fi
        package_manager install $only "$candidate" ||
            fail "cannot fetch $candidate" "Mend the host's package sources. HTCondor $installed runs on."
        remember fetched "$(wanted_condor)"
    fi
    # shellcheck disable=SC2046
    set -- $(missing_packages)
    if [ $# -gt 0 ] && change "install $*"; then
        [ -n "$refreshed" ] || refresh_indexes
        # shellcheck disable=SC2046
        install_packages $(missing_packages)
    fi
}
