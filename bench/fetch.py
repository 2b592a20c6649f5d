"""Downloads from a server on loopback that answers after 20 ms.

For small files the peer keeps a connection open in each thread and checks the same sums. For large
ones it is curl with parallel transfers, which checks nothing.
"""

import hashlib
import http.client
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import machine
from bench.measure import BenchError, Command, Cost, median_walls, timed
from bench.result import Result, at_least, duration
from bench.workspace import Workspace

SMALL_COUNT, SMALL_BYTES = 2000, 20_000
LARGE_COUNT, LARGE_BYTES = 4, 128 << 20
THREADS = 4


def write_set(directory: Path, count: int, size: int) -> tuple[dict[str, str], str]:
    """Gives the files' sums by name, and the hash that pins them."""
    directory.mkdir(parents=True)
    chance, sums = random.Random(0), {}
    for name in (f"{number}.bin" for number in range(count)):
        content = chance.randbytes(size)
        (directory / name).write_bytes(content)
        sums[name] = hashlib.sha256(content).hexdigest()
    listing = "".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode()
    (directory / "checksums.txt").write_bytes(listing)
    return sums, hashlib.sha256(listing).hexdigest()


def fetch_in_threads(port: int, sums: dict[str, str], into: Path) -> float:
    def fetch_share(first: int) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for name in list(sums)[first::THREADS]:
            connection.request("GET", f"/small/{name}")
            content = connection.getresponse().read()
            if hashlib.sha256(content).hexdigest() != sums[name]:
                raise BenchError(f"the peer got a wrong {name}")
            (into / name).write_bytes(content)
        connection.close()

    start = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(fetch_share, range(THREADS)))
    return time.perf_counter() - start


def compare(workspace: Workspace, served: Path, port: int) -> Iterator[Result]:
    url, into = f"http://127.0.0.1:{port}", workspace.scratch / "got"

    def download(command: Command) -> Cost:
        shutil.rmtree(into, ignore_errors=True)
        into.mkdir()
        return timed(command, {"no_proxy": "127.0.0.1"})

    def kjit(name: str, pin: str) -> Cost:
        return download([workspace.kjit, "fetch", f"{url}/{name}", "--sha256", pin, "--into", into])

    sums, pin = write_set(served / "small", SMALL_COUNT, SMALL_BYTES)
    ours = kjit("small", pin).wall
    peer = fetch_in_threads(port, sums, workspace.new_directory())
    detail = f"kjit {duration(ours)}, {THREADS} threads {duration(peer)}"
    yield at_least("small files, threads / kjit", peer / ours, 3, detail)

    sums, pin = write_set(served / "large", LARGE_COUNT, LARGE_BYTES)
    os.sync()
    curl: list[str | Path] = [machine.program("curl"), "--silent", "--fail", "--output-dir", into]
    curl += ["--parallel", "--parallel-immediate", "--remote-name-all"]
    curl += [f"{url}/large/{name}" for name in sums]
    ours, peer = median_walls([lambda: kjit("large", pin), lambda: download(curl)], 3)
    rates = [f"{LARGE_COUNT * LARGE_BYTES / wall / 1e6:.0f} MB/s" for wall in (ours, peer)]
    yield at_least("large files, kjit / curl", peer / ours, 0.8, "kjit {}, curl {}".format(*rates))


def fetch(workspace: Workspace) -> Iterator[Result]:
    """2,000 small files against four threads, and large ones against curl, with 20 ms of delay."""
    served = workspace.new_directory()
    command: Command = [sys.executable, Path(__file__).with_name("slow_server.py"), served]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield from compare(workspace, served, int(server.stdout.readline()))
        finally:
            server.kill()
