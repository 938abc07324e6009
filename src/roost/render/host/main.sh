# shellcheck shell=sh

usage() {
    cat <<'END'
usage: roost-host ACTION [OPTION...]
  apply      install HTCondor, write its files, start it, and wait until the pool lists this host
  plan       show what apply would change
  install    only packages and files, with HTCondor left off: for a machine image
  roll-back  go back to the last bundle that HTCondor ran well on, after an apply that failed
  drain      take no new job, also after a restart or a reboot
  reopen     take jobs again
  remove     take back all that roost added
options:
  --name NAME        the name of this node in the pool; by default the host's own
  --token-file FILE  the token from `roost token GROUP --format token`; - is standard input
  --secrets DIR      a file for each secret that the manifest names
  --replace          set an old HTCondor set-up aside
  --force            remove, or restart HTCondor, even if jobs are running
  --no-wait          do not wait for the pool
  --dry-run          change nothing
END
}

report_size() {
    read -r _ memory_kib _ </proc/meminfo
    say "size: $(nproc) $((memory_kib / 1024))"
}

# A dry run changes nothing, so it asks each of these once, and every step goes by that answer.
look_once() {
    seen_packages=$(package_versions)
    seen_units=$(unit_states)
    looked=yes
    seen_daemons=$(master_children)
    say "version: $(version_of condor)"
}

prepare() {
    check_shared
    keep_last_good
    deal_with_old_install
    converge_packages
    converge_directories
}

activate() {
    converge_files
    keep_manifest
    open_ports
    stop_stale_services
    drop_stale_files
    converge_services
    prove
}

install_only() {
    prepare
    converge_files
    keep_manifest
    if ! condor_is_current && [ -z "$dry_run" ]; then install_packages "$(condor_candidate)"; fi
    if { is_active condor.service || systemctl -q is-enabled condor.service; } && change "leave HTCondor off"; then
        systemctl -q disable --now condor.service
    fi
}

perform() {
    [ -f "$bundle/manifest" ] || fail "no bundle in $bundle" "Run the script from: roost render --format script"
    [ "$action" = install ] || choose_name
    stage_files
    case $action in
    install) install_only ;;
    apply)
        if [ -n "$dry_run" ]; then
            look_once
            report_size
            report_standing
        else
            check_secrets
            tell_refusal
        fi
        prepare
        activate
        ;;
    # Salt writes the files itself, between these two.
    prepare) prepare ;;
    activate) activate ;;
    restart-when-empty) restart_and_prove ;;
    esac
}

action='' nodes='' reason='"@DRAIN_REASON@"'
while [ $# -gt 0 ]; do
    case $1 in
    --bundle | --name | --secrets | --token-file | --wait | --reason-expression) [ $# -gt 1 ] || fail "$1 needs a value" ;;
    esac
    case $1 in
    --bundle) bundle=$2 && shift ;;
    --name) name=$2 && shift ;;
    --secrets) secrets=$2 && shift ;;
    --token-file) token_file=$2 && shift ;;
    --wait) wait_s=$2 && shift ;;
    --reason-expression) reason=$2 && shift ;;
    --no-wait) wait_s=0 ;;
    --replace) replace=yes ;;
    --force) force=yes ;;
    --dry-run) dry_run=yes ;;
    --check) dry_run=yes check=yes ;;
    -h | --help) usage && exit ;;
    plan) action=apply dry_run=yes ;;
    probe) action=probe && shift && nodes=$* && break ;;
    apply | install | remove | prepare | activate | roll-back | restart-when-empty) action=$1 ;;
    drain | reopen | reboot-show | reboot-mark | reboot-unmark | reboot-defer | reboot-advance) action=$1 ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift
done
[ -n "$action" ] || { usage >&2 && exit 2; }

# Half an installation is worse than a whole one that nobody hears of, so a dropped connection stops nothing.
trap '' HUP PIPE
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
check_system
case $action in
probe)
    # shellcheck disable=SC2086
    probe $nodes
    ;;
remove)
    if [ -d "$RECORDS" ]; then take_lock; fi
    remove_all
    ;;
drain | reopen | reboot-*) maintain ;;
roll-back)
    take_lock
    roll_back
    ;;
*)
    [ "$action" != restart-when-empty ] || await_last_job
    take_lock
    perform
    ;;
esac
[ -z "$check" ] || [ -z "$changed" ]
