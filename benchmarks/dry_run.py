"""`roost up --dry-run` on many hosts, against a bare ssh command to each at the same concurrency. Needs root.

    python benchmarks/dry_run.py [--hosts N] [--rounds N] [--kex ALGORITHM] [--json]

A manager and one worker are test hosts, with systemd and HTCondor, brought up by `roost up`. Each other
worker is an sshd on that worker, in a mount namespace with its own name, token, configuration and records,
which the real `roost-host apply` wrote. They share its systemd, packages, daemons and process table. There is
no network delay, and all hosts share this machine's processors, so the ratio is one of processor time.

It times the pool file as it was applied, and then with a setting changed for every worker, and it fails if
roost does not say exactly that. --kex picks ssh's key exchange, which is most of a bare command's time.
"""

import argparse
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from roost.app.context import Context
from roost.hosts import ssh
from roost.hosts.fleet import in_parallel
from roost.hosts.kit import BundleMaker
from roost.places.report import NodeReport
from roost.render import script
from roost.units import some_of
from tests.hosts.harness import Network
from tests.hosts.site import Site, group

HEAD = 'schema = 1\nname = "many"\n'
FIRST_PORT = 10_000
# While a stand-in is first configured, systemctl does nothing there: the daemons are not its own.
STAND_INS = """
printf '#!/bin/sh\\ncase "$*" in *is-active*) exit 3 ;; esac\\n' > /root/no-systemctl
chmod 755 /root/no-systemctl
for n in $(seq {count}); do
    own=/root/stand-ins/$n
    mkdir -p $own
    cp -a /etc/condor /var/lib/roost $own
    unshare --mount sh -ec "mount --bind $own/condor /etc/condor; mount --bind $own/roost /var/lib/roost
        mount --bind /root/no-systemctl /usr/bin/systemctl
        /usr/sbin/sshd -o PidFile=none -p $(({port} + n))"
done
"""


def pool_text(manager, worker, count, more=""):
    workers = group("workers", "execute", worker, f"w[1-{count}].pool.test", more=more)
    return HEAD + group("head", "manager submit", manager) + workers


def add_stand_ins(site, worker, count):
    worker.run(STAND_INS.format(count=count, port=FIRST_PORT), timeout_s=1800)
    with (site.network.directory / "ssh_config").open("a") as config:
        config.write(f"Host w*.pool.test\n  HostName {worker.address}\n  HostKeyAlias {worker.address}\n")
        config.writelines(f"Host w{n}.pool.test\n  Port {FIRST_PORT + n}\n" for n in range(1, count + 1))
    site.up("--only", "head", "--allow-undersized")
    context = Context.open(site.directory / "pool.toml")
    kit = BundleMaker.of(context.pool, context.file, context.state)
    kit, targets = dataclasses.replace(kit, issuing=True), ssh.listed(context.pool)
    bundle, tokens = kit.bundle("workers"), {t: kit.secrets("workers", t.name) for t in targets[2:]}

    def configure(target):
        text = script.script_with_secrets(bundle, tokens[target])
        report = ssh.run_script(target, text, "apply", "--no-wait", "--name", target.name)
        return report if report.error else ssh.run(target, ["umount", "/usr/bin/systemctl"])

    check(in_parallel(list(tokens), configure, width=4))
    return targets


def check(results):
    if errors := [f"{target.name}: {report.error}" for target, report in results if report.error]:
        sys.exit(errors[0])


def bare(target):
    done = subprocess.run(["ssh", "-T", target.address, "true"], stdin=subprocess.DEVNULL)
    return NodeReport(error=ssh.failure(done.returncode, "") if done.returncode else None)


def timed(action):
    began = time.monotonic()
    result = action()
    return time.monotonic() - began, result


def compare(site, targets, rounds, expected):
    pairs = []
    for _ in range(rounds):
        bare_s, _ = timed(lambda: check(in_parallel(targets, bare)))
        roost_s, done = timed(lambda: site.up("--dry-run", "--allow-undersized"))
        if not expected(done.stdout):
            sys.exit(f"the dry run showed:\n{done.stdout}")
        pairs.append((bare_s, roost_s))
    ratios = [roost_s / bare_s for bare_s, roost_s in pairs]
    return {
        "bare_s": round(statistics.median(pair[0] for pair in pairs), 1),
        "dry_run_s": round(statistics.median(pair[1] for pair in pairs), 1),
        "ratio": round(statistics.median(ratios), 2),
        "ratio_range": [round(min(ratios), 2), round(max(ratios), 2)],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kex", help="such as curve25519-sha256; by default ssh's own choice")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    count = options.hosts - 2
    with Network() as network, tempfile.TemporaryDirectory() as directory:
        os.environ.update(network.environment)
        if options.kex:
            with (network.directory / "ssh_config").open("a") as config:
                config.write(f"KexAlgorithms {options.kex}\n")
        manager, worker = network.add("head"), network.add("real")
        first = HEAD + group("head", "manager submit", manager) + group("workers", "execute", worker)
        site = Site(network, Path(directory), first)
        site.up("--allow-undersized")
        site.write(pool_text(manager, worker, count))
        targets = add_stand_ins(site, worker, count)
        figures = {"unchanged": compare(site, targets, options.rounds, lambda shown: not shown)}
        site.write(pool_text(manager, worker, count, "attributes = { Rack = 7 }"))
        # Hosts with the same changes share one listing, so this is one only if every worker has it.
        listing = f"{some_of([target.name for target in targets[1:]])} (workers)\n"
        figures["changed"] = compare(
            site, targets, options.rounds, lambda shown: listing in shown and "+SLOT_TYPE_1_Rack = 7" in shown
        )
    if options.json:
        print(json.dumps({"hosts": options.hosts, **figures}))
        return
    for case, each in figures.items():
        low, high = each["ratio_range"]
        times = f"bare ssh {each['bare_s']} s, dry run {each['dry_run_s']} s"
        print(f"{options.hosts} hosts, {case}: {times}, ratio {each['ratio']} ({low} to {high})")


if __name__ == "__main__":
    main()
