"""The examples that end each verb's `--help`: the words after the verb, and what they do."""

EXAMPLES: dict[str, dict[str, str]] = {
    "run": {
        "sweep.sub": "on this machine, with no pool file",
        "--resume sweep.sub": "only the jobs that failed",
        "request_cpus=4 -- python fit.py": "a command, with no submit file",
    },
    "wait": {"12": "the run that submitted cluster 12"},
    "init": {"--example campus": "a pool on your own servers"},
    "up": {"--dry-run": "see the changes first", "--only node07 lab": "one host and one group"},
    "attach": {"": "in a folder that has the pool file"},
    "backup": {"campus.zip": "while the pool runs"},
    "restore": {"campus.zip": "rebuild a lost manager"},
    "down": {"--dry-run": "list what would be removed"},
    "exec": {"-- condor_q -better-analyze 12.0": "one of HTCondor's own tools"},
    "status": {"--watch": "keep it up to date", "nodes --available": "nodes that have room"},
    "plan": {"--json": "the next tick, as data"},
    "scale": {"workers 10": "hold the group at 10 nodes", "workers auto": "let the jobs decide again"},
    "drain": {
        "node07": "let its jobs finish, and start no more",
        "servers --reboot --at-once 4": "reboot a group",
        "node07 --cancel": "reopen it",
    },
    "why": {"12.0": "one job", "node07": "a node"},
    "check": {
        "sweep.sub steps.dag": "before you submit",
        "--fix --dry-run old.sub": "see a repair as a diff",
    },
    "doctor": {"--config 50-local.conf": "a file from another machine"},
    "serve": {"--listen 127.0.0.1:9000": "the page on another port"},
    "render": {
        "--format salt --out /srv": "states and a pillar",
        "--format puppet --out modules": "a module",
    },
    "join": {"desktops --token-file join.token": "as root, on the new machine"},
    "token": {"desktops --lifetime 180d": "a line to paste on each desktop", "--rotate": "a new signing key"},
    "image build": {"workers": "so that new nodes install nothing"},
    "prices": {"--refresh": "look them up again"},
    "size": {"--cpus 25000": "what such a pool needs"},
    "loadtest": {"--jobs 200 --sleep 30s --sleeper-slots 50": "on throw-away local nodes"},
    "simulate": {"week.txt --patience 5m,20m": "what waiting would save on a saved condor_history -long"},
    "gateway test": {"ce.example.org --token pilot.token": "as a pilot factory would"},
    "gateway import": {"/etc/condor-ce/condor_mapfile": "lines for the pool file"},
    "report jobs": {"--since 7d": "the last week"},
    "report usage": {
        "--by day,group --since 7d": "the last week",
        "--by month,accounting-group --csv": "for a chargeback",
    },
    "report apel": {"--month 2026-03": "report a whole month again"},
    "report glue2": {"--out site.ldif": "for an information service of your own"},
}


def lines(verb: str) -> list[str]:
    commands = {f"roost {verb} {words}".strip(): does for words, does in EXAMPLES.get(verb, {}).items()}
    width = max(map(len, commands), default=0)
    return [f"{command:{width}}  # {does}" for command, does in commands.items()]


def epilog(verb: str) -> str | None:
    # Click leaves a paragraph that starts with \b as it is.
    return "\n  ".join(["\b\nExamples:", *shown]) if (shown := lines(verb)) else None
