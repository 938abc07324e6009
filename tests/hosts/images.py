"""What test hosts are made of: Debian 13 file trees, a partial mirror and a wheelhouse.

All of it is built on first use, under a lock, in the user's cache directory, and is shared by every
test run. Delete that directory to start again from the current Debian.
"""

import hashlib
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import filelock
import platformdirs

from roost.hosts import wheel

SUITE = "trixie"
NEXT_SUITE = "forky"
PYTHON = "3.13"  # the suite's
CACHE = platformdirs.user_cache_path("roost-test-hosts") / "v1"
MIRROR = CACHE / "mirror"  # /srv/mirror on a host
WHEELS = CACHE / "wheels"  # /srv/wheels on a host
REPOSITORY = Path(__file__).parents[2]

_BARE = "systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,curl,ca-certificates"
_ALWAYS_STOCKED = ("condor", "python3-venv")
_SALT = "salt==3008.4"
# Salt lists many more, for modules that the tests do not use; one of those has no wheel.
_SALT_NEEDS = (
    *("aiohttp", "cryptography", "distro", "jinja2", "jmespath", "looseversion", "msgpack", "packaging"),
    *("psutil", "python-dateutil", "pyyaml", "pyzmq", "requests", "tornado", "xxhash"),
)
_LIST_ONLY = "-y --print-uris --no-install-recommends"
_MASKED = (
    "apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer console-getty.service getty.target "
    "systemd-logind.service systemd-remount-fs.service systemd-modules-load.service systemd-sysctl.service"
)
# Facter would otherwise ask a cloud's metadata address about the host.
_FACTER = 'facts : { blocklist : ["EC2", "ec2_metadata", "ec2_userdata", "az_metadata", "gce", "cloud"] }\n'
_SETTINGS = {
    "etc/apt/sources.list": f"deb file:/srv/mirror {SUITE} main\n",
    "etc/apt/apt.conf.d/90test-host": (
        'Acquire::Languages "none";\nAcquire::Check-Date "false";\nAcquire::Check-Valid-Until "false";\n'
    ),
    "etc/dpkg/dpkg.cfg.d/test-host": "force-unsafe-io\npath-exclude=/usr/share/man/*\n",
    "etc/pip.conf": "[global]\nno-index = true\nfind-links = /srv/wheels\ndisable-pip-version-check = true\n",
    # There is no name server to wait for.
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\ngshadow: files\nhosts: files\n",
    "etc/resolv.conf": "",
    "etc/machine-id": "",
}


def layers(image: str) -> list[Path]:
    """The overlay layers of an image, topmost first.

    Images: `bare`; `condor`, with HTCondor installed but stopped; and `puppet`, which adds Puppet to that.
    """
    bare = _built("bare", _build_bare)
    if image == "bare":
        return [bare]
    if image == "condor":
        return [_built("condor", _build_condor), bare]
    if image == "puppet":
        lower = layers("condor")
        return [_built("puppet", _build_puppet), *lower]
    raise ValueError(f"no image called {image!r}")


def stock_packages(*packages: str) -> None:
    """Put Debian packages, and what they depend on, in the mirror that hosts install from."""
    _stock(layers("bare")[0], packages)


def stock_newer_condor() -> str:
    """Put Debian's next release, as far as its HTCondor needs, in the mirror. Gives its line for apt."""
    source, lower = f"deb file:/srv/mirror {NEXT_SUITE} main", ":".join(map(str, layers("condor")))
    with _once(MIRROR, (source,)) as needed, tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        if needed:
            architecture = _output("dpkg", "--print-architecture").strip()
            _mirror(
                [
                    f"dists/{NEXT_SUITE}/{index}"
                    for index in ("InRelease", f"main/binary-{architecture}/Packages.xz")
                ]
            )
            upper, work, root = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3))
            upper.chmod(0o755)
            ask = (
                f"echo {source} >> /etc/apt/sources.list; apt-get update; apt-get install {_LIST_ONLY} condor"
            )
            _mirror(
                _files_in(_chroot(root, ask, overlay=f"lowerdir={lower},upperdir={upper},workdir={work}"))
            )
    return source


def stock_wheels(*requirements: str) -> None:
    """Put wheels for the hosts' Python in their wheelhouse; by default, all that roost depends on."""
    if not requirements:
        project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
        # A manager is given the versions that the deploying machine has.
        pins = wheel.constraints().split()
        requirements = (*project["dependencies"], *project["optional-dependencies"]["gce"], *pins)
    with _once(WHEELS, requirements) as needed:
        built: set[str] = set()
        while needed and (source_only := _download_wheels(requirements)):
            if source_only in built:
                raise RuntimeError(f"{source_only} has no wheel for Python {PYTHON}, and is not pure Python")
            _output(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", WHEELS, source_only)
            built.add(source_only)


def salt() -> str:
    """Unpack Salt, which Debian does not package, for the hosts. Gives its directory on a host."""
    stock_wheels(*_SALT_NEEDS)
    with _once(WHEELS, (_SALT, "unpacked")) as needed:
        if needed:
            pip = (sys.executable, "-m", "pip")
            _output(*pip, "wheel", "--no-deps", "--find-links", WHEELS, "--wheel-dir", WHEELS, _SALT)
            install = (*pip, "install", "--upgrade", "--no-compile", "--no-index", *_for_hosts())
            _output(*install, "--target", WHEELS / "salt", *_SALT_NEEDS)
            _output(*install, "--target", WHEELS / "salt", "--no-deps", _SALT)
    return "/srv/wheels/salt"


def _for_hosts() -> list[str]:
    """The options with which pip chooses wheels for a host."""
    machine = platform.machine()
    tags = [f"manylinux2014_{machine}", *(f"manylinux_2_{minor}_{machine}" for minor in range(5, 42))]
    platforms = [f"--platform={tag}" for tag in tags]
    return [f"--find-links={WHEELS}", "--only-binary=:all:", f"--python-version={PYTHON}", *platforms]


def _download_wheels(requirements: tuple[str, ...]) -> str | None:
    """Download wheels, or name the first requirement that has none."""
    try:
        _output(sys.executable, "-m", "pip", "download", "--dest", WHEELS, *_for_hosts(), *requirements)
    except RuntimeError as error:
        if missing := re.search(r"No matching distribution found for (.+)", str(error)):
            return missing[1]
        raise
    return None


def _built(name: str, build) -> Path:
    done, partial = CACHE / name, CACHE / f"{name}.partial"
    if not done.exists():
        WHEELS.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(CACHE / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir(mode=0o755)
                build(partial)
                partial.rename(done)
    return done


def _build_bare(root: Path) -> None:
    # A mount namespace of its own, so that an interrupted debootstrap leaves nothing mounted.
    _output(
        "unshare",
        "--mount",
        "debootstrap",
        "--variant=minbase",
        f"--include={_BARE}",
        SUITE,
        root,
        _upstream(),
    )
    # Debian's own signed indexes become the mirror's, so hosts verify every package as real ones do.
    shutil.rmtree(MIRROR, ignore_errors=True)
    for index in (root / "var/lib/apt/lists").glob("*_dists_*"):
        target = MIRROR / "dists" / index.name.partition("_dists_")[2].replace("_", "/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(index, target)
    for package in (root / "var/cache/apt/archives").glob("*.deb"):
        package.unlink()
    for path, text in _SETTINGS.items():
        (root / path).write_text(text)
    for mount_point in ("srv/mirror", "srv/wheels"):
        (root / mount_point).mkdir()
    _chroot(root, f"systemctl mask {_MASKED} && apt-get update")
    _stock(root, _ALWAYS_STOCKED)


def _build_condor(upper: Path) -> None:
    _install(upper, layers("bare"), _ALWAYS_STOCKED, "systemctl disable condor")


def _build_puppet(upper: Path) -> None:
    stock_packages("puppet-agent")
    _install(upper, layers("condor"), ("puppet-agent",), "systemctl mask puppet")
    (upper / "etc/facter").mkdir(exist_ok=True)
    (upper / "etc/facter/facter.conf").write_text(_FACTER)


def _install(upper: Path, lower: list[Path], packages: tuple[str, ...], then: str) -> None:
    work, merged = upper.with_suffix(".work"), upper.with_suffix(".merged")
    for directory in (work, merged):
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
    install = f"apt-get install -y --no-install-recommends {' '.join(packages)}"
    overlay = f"lowerdir={':'.join(map(str, lower))},upperdir={upper},workdir={work}"
    _chroot(merged, f"{install} && {then} && apt-cache gencaches", overlay=overlay)


def _stock(root: Path, packages: tuple[str, ...]) -> None:
    with _once(MIRROR, packages) as needed:
        if not needed:
            return
        wanted = _chroot(root, f"apt-get install {_LIST_ONLY} {' '.join(packages)}")
        _mirror(_files_in(wanted))


def _files_in(listing: str) -> list[str]:
    return [unquote(path) for path in re.findall(r"^'file:/srv/mirror/(\S+)'", listing, re.MULTILINE)]


def _mirror(paths: list[str]) -> None:
    upstream, downloads = _upstream(), []
    for path in paths:
        (MIRROR / path).parent.mkdir(parents=True, exist_ok=True)
        downloads += [f"{upstream}/{path}", MIRROR / path, ""]  # no hash: apt checks it on the host
    if downloads:
        _output("/usr/lib/apt/apt-helper", "-oAPT::Sandbox::User=root", "download-file", *downloads)


@contextmanager
def _once(store: Path, names: tuple[str, ...]) -> Iterator[bool]:
    """Lock `store`, and say whether `names` have yet to be put in it."""
    store.mkdir(parents=True, exist_ok=True)
    stamp = store / f".{hashlib.sha256(repr(sorted(names)).encode()).hexdigest()[:16]}"
    with filelock.FileLock(store.with_suffix(".lock")):
        yield not stamp.exists()
        stamp.touch()


def _upstream() -> str:
    """The Debian mirror that this machine already uses."""
    uris = _output(
        "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"
    ).split()
    if not uris:
        raise RuntimeError("apt knows no Debian mirror here; run `apt-get update` on a Debian machine")
    return uris[0].rstrip("/")


def _chroot(root: Path, script: str, overlay: str = "") -> str:
    enter = """
        [ -z "$4" ] || mount -t overlay overlay -o "$4" "$1"
        mount --bind "$2" "$1/srv/mirror"
        mount -t proc proc "$1/proc"
        mount -o bind,ro "$1/proc/sys" "$1/proc/sys"
        exec env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive chroot "$1" sh -ec "$3"
    """
    isolated = ("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child")
    return _output(*isolated, "sh", "-ec", enter, "sh", root, MIRROR, script, overlay)


def _output(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, umask=0o022)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done.stdout


if __name__ == "__main__":
    layers("puppet")
    stock_wheels()
    salt()
    stock_newer_condor()
