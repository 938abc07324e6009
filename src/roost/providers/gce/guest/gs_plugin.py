#!/usr/bin/env python3
"""HTCondor's file-transfer plugin for gs:// addresses, on a node. It runs as the job's user.

It has only the node's own Python, which may be 3.9, and no packages.
"""

from __future__ import annotations

import argparse
import http.client
import os
import re
import shutil
import sys
import time
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import Request, urlopen

ACCESS_FILE = Path(os.environ.get("ROOST_STORAGE_FILE", "/var/lib/roost-storage"))
"""Two lines, which root renews: the service's address, and a token."""
PAUSES_SECONDS = (0, 2, 8, 30)
TIMEOUT_SECONDS = 120
PASSING_STATUSES = (401, 408, 429, 500, 502, 503, 504)
ABILITIES = (
    'MultipleFileSupport = true\nPluginType = "FileTransfer"\nSupportedMethods = "gs"\nPluginVersion = "1"\n'
)


def requested(ads: bytes) -> list[tuple[str, str]]:
    """Each address, with its local file."""
    values: dict[bytes, list[str]] = {b"url": [], b"localfilename": []}
    for name, text in re.findall(rb'(\w+)\s*=\s*"((?:[^"\\]|\\.)*)"', ads):
        if name.lower() in values:
            values[name.lower()].append(os.fsdecode(text.decode("unicode_escape").encode("latin-1")))
    return list(zip(values[b"url"], values[b"localfilename"]))  # noqa: B905


def copy(url: str, file: Path, upload: bool) -> None:
    service, token = ACCESS_FILE.read_text().split()
    bucket, _, name = url[len("gs://") :].partition("/")
    if not name:
        raise ValueError("the address names no object")
    bucket, name = (quote(os.fsencode(part), safe="") for part in (bucket, name))
    headers = {"Authorization": f"Bearer {token}"}
    if upload:
        headers.update(
            {"Content-Length": str(file.stat().st_size), "Content-Type": "application/octet-stream"}
        )
        address = f"{service}/upload/storage/v1/b/{bucket}/o?uploadType=media&name={name}"
        with file.open("rb") as source:
            urlopen(Request(address, source, headers), timeout=TIMEOUT_SECONDS).close()
        return
    request = Request(f"{service}/storage/v1/b/{bucket}/o/{name}?alt=media", headers=headers)
    with urlopen(request, timeout=TIMEOUT_SECONDS) as reply, file.open("wb") as target:
        shutil.copyfileobj(reply, target, 1 << 20)
        if reply.length:
            raise ConnectionError("the connection closed before the end of the object")


def transfer(url: str, file: Path, upload: bool) -> str:
    """Why it failed, or nothing."""
    if upload and file.is_dir():
        return ""  # A bucket has no directories, and the files in this one are listed by themselves.
    for pause in PAUSES_SECONDS:
        time.sleep(pause)
        try:
            copy(url, file, upload)
            return ""
        except HTTPError as error:
            problem = f"{error.code} {' '.join(error.read(500).decode(errors='replace').split())}"
            if error.code == 403:
                problem += "; jobs have only the buckets in their group's `gce.buckets`"
            if error.code not in PASSING_STATUSES:
                break
        except (URLError, ConnectionError, TimeoutError, http.client.HTTPException) as error:
            problem = str(error)
        except (OSError, ValueError) as error:
            return str(error)
    return problem


def quoted(text: str) -> str:
    """As a ClassAd string."""
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(text))
    return f'"{"".join(plain)}"'


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("-classad", action="store_true")
    parser.add_argument("-upload", action="store_true")
    parser.add_argument("-infile", type=Path)
    parser.add_argument("-outfile", type=Path)
    asked, _ = parser.parse_known_args()
    if asked.classad:
        sys.stdout.write(ABILITIES)
        return 0
    results, failed = [], False
    for url, name in requested(asked.infile.read_bytes()):
        file = Path(name)
        problem = transfer(url, file, asked.upload)
        ad = f'TransferProtocol = "gs"; TransferUrl = {quoted(url)}; TransferFileName = {quoted(name)}; '
        if problem:
            failed = True
            ad += f"TransferSuccess = false; TransferError = {quoted(f'{url}: {problem}')}"
        else:
            ad += f"TransferSuccess = true; TransferTotalBytes = {file.stat().st_size}"
        results.append(f"[ {ad} ]\n")
    asked.outfile.write_text("".join(results))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
