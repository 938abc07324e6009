"""What a group declares that its nodes have for pilots, and the script with which each node checks it."""

import shlex

from roost.poolfile import Group

CHECK = "Pilots"
VERDICT = f"RoostCheck{CHECK}"
"""In a node's ad: what it lacks, or the empty string."""

# Listing a repository mounts it. One that is not mounted is absent or empty, and a broken one fails.
_CVMFS = """for repository in {names}; do
    [ -n "$(ls "/cvmfs/$repository/" 2>/dev/null)" ] || lacks="$lacks, /cvmfs/$repository cannot be read"
done
"""
_APPTAINER = """if ! built=$(apptainer buildcfg 2>/dev/null); then
    lacks="$lacks, apptainer does not run"
elif ! echo "$built" | grep -q SUID_INSTALL=1 && ! grep -qs '[1-9]' /proc/sys/user/max_user_namespaces; then
    lacks="$lacks, apptainer needs user namespaces (user.max_user_namespaces)"
fi
"""


def declared(group: Group) -> bool:
    return bool(group.cvmfs or group.apptainer)


def script(group: Group) -> str:
    tests = _CVMFS.format(names=shlex.join(group.cvmfs)) if group.cvmfs else ""
    tests += _APPTAINER if group.apptainer else ""
    return f'lacks=\n{tests}echo "${{lacks#, }}"\n[ -z "$lacks" ]\n'
