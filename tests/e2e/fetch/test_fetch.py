"""kjit fetch, with directories that are not kjit's own and servers that misbehave."""

import os
import pty
import random
import signal
import time

import pytest
from harness import files_under
from processes import wait_until
from servers import (
    TOKEN,
    Faulty,
    contents,
    corrupt,
    cut,
    dead_url,
    digest,
    endless,
    fetch,
    ignore_range,
    refuse,
    stall,
    stall_after,
    write_directory,
    wrong_range,
)

LARGE = random.Random(0).randbytes(5 << 20)
# Named as in FlashInfer's repository, which also has one space in its checksums.txt.
CUBINS = {
    "include/flashinferMetaInfo.h": b"// header",
    "include/trtllmGen_bmm_export/Enums.h": b"// enums",
    "Bmm_E4m3_t128x8x256_sm100f.cubin": b"family",
    "Bmm_E4m3_t128x8x256_sm103a.cubin": b"103a",
    "fmhaSm100aKernel_QkvBfloat16.cubin": b"100a",
    "fmhaSm107aKernel_QkvBfloat16.cubin": b"107a",
    "kernel.fp8_m_grouped_gemm.0123abc.cubin": b"unnamed",
}


def shipped(directory):
    return {name for name in contents(directory) if not name.startswith(".kjit-fetch/")}


@pytest.mark.quick
def test_only_what_is_missing_or_damaged_is_fetched_on_reused_connections(project, nginx):
    files = {f"many/{i}.cubin": b"%d" % i for i in range(200)}
    files |= {"a b/ü%41?#&+.h": b"odd", "empty": b"", "large.so": LARGE}
    pin = write_directory(nginx.root / "whole", files)
    url, got = f"{nginx.url}/whole/", project.root / "got"
    nginx.take_requests()
    assert fetch(project, url, pin.upper(), "-j", "4").report["fetched"] == len(files)
    assert contents(got) == contents(nginx.root / "whole")
    requests = nginx.take_requests()
    assert len(requests) == len(files) + 1
    assert 1 < len({request[3] for request in requests}) <= 4

    assert fetch(project, url, pin).report["fetched"] == 0
    assert nginx.take_requests() == []

    (got / "many/1.cubin").write_bytes(b"2")
    (got / "many/2.cubin").unlink()
    offline = fetch(project.but(env={"KJIT_OFFLINE": "1"}), url, pin, code=1)
    assert offline.report["missing"] == ["many/1.cubin", "many/2.cubin"]
    assert all(name in offline.stderr for name in offline.report["missing"])
    assert fetch(project, url, pin, "--offline", into="new", code=1).report["missing"] == [
        "checksums.txt"
    ]
    assert nginx.take_requests() == []
    fetch(project, url, pin)
    assert sorted(r[1] for r in nginx.take_requests()) == [f"/whole/many/{i}.cubin" for i in (1, 2)]
    assert contents(got) == contents(nginx.root / "whole")


def test_flashinfers_layout_narrows_by_the_names_of_its_files(project, faulty):
    pin = write_directory(faulty.root, CUBINS, separator=" ")
    got = project.root / "got"
    fetch(project, faulty.url, pin, "--arch", "10.3")
    assert shipped(got) == {n for n in CUBINS if "fmha" not in n} | {"checksums.txt"}
    project.run("verify", got, "--arch", "sm_103")
    faulty.take_counts()
    fetch(project, faulty.url, pin, "--arch", "10.3")
    fetch(project, faulty.url, pin, "--only", "fmhaSm107*")
    assert faulty.take_counts() == {"fmhaSm107aKernel_QkvBfloat16.cubin": 1}
    assert project.run("verify", got, "--json").report["files"] == len(CUBINS) - 1
    assert "nothing*" in fetch(project, faulty.url, pin, "--only", "nothing*", code=1).stderr
    fetch(project, faulty.url, pin)
    assert contents(got) == contents(faulty.root)


def test_sixteen_processes_cause_one_transfer_for_each_file(project, faulty):
    files = {f"{i}.cubin": b"%d" % i for i in range(40)}
    pin = write_directory(faulty.root, files)
    faulty.usual = lambda request: (time.sleep(0.1), request.serve())
    args = ("fetch", faulty.url, "--sha256", pin, "--into", "got")
    project.started += [project.spawn(*args) for _ in range(16)]
    for running in project.started:
        running.finish()
    assert faulty.take_counts() == dict.fromkeys([*files, "checksums.txt"], 1)
    assert contents(project.root / "got") == contents(faulty.root)


@pytest.mark.quick
def test_passing_faults_are_retried_and_transfers_resume(project, faulty):
    plans = {
        "refused": [refuse(503), refuse(403), refuse(500)],
        "stalled": [stall],
        "trickled": [endless(1, pause=0.05)],
        "corrupt": [corrupt],
        "cut": [cut(3 << 20), stall_after(1 << 20)],
        "cut often": [cut(1 << 19)] * 7,
        "no ranges": [cut(100), ignore_range],
        "wrong range": [cut(100), wrong_range],
        "moved": [refuse(302, Location="/cut%20often")],
    }
    pin = write_directory(faulty.root, dict.fromkeys(plans, LARGE))
    faulty.faults.update(plans)
    fetch(project, faulty.url, pin, "--timeout", "1")
    assert contents(project.root / "got") == contents(faulty.root)
    assert faulty.ranges("cut") == [None, f"bytes={3 << 20}-", f"bytes={4 << 20}-"]
    assert faulty.ranges("wrong range") == [None, "bytes=100-", None]


def test_retry_after_is_obeyed_within_reason(project, faulty):
    pin = write_directory(faulty.root, {"a": b"a"})
    times = []

    def timed(fault):
        return lambda request: (times.append(time.monotonic()), fault(request))

    faulty.faults["a"] = [timed(refuse(429, Retry_After="1")), timed(faulty.usual)]
    fetch(project, faulty.url, pin)
    assert times[1] - times[0] >= 1
    faulty.faults["a"] = [refuse(429, Retry_After="86400")]
    assert "asks for a pause" in fetch(project, faulty.url, pin, into="other", code=1).stderr


@pytest.mark.quick
def test_lasting_faults_name_the_file_and_leave_the_others(project, faulty):
    plans = {"corrupt": corrupt, "endless": endless(1 << 16), "busy": refuse(503), "cut": cut(1)}
    pin = write_directory(faulty.root, dict.fromkeys([*plans, "gone", "good"], b"content"))
    (faulty.root / "gone").unlink()
    faulty.faults.update({name: [fault] * 9 for name, fault in plans.items()})
    result = fetch(project, faulty.url, pin, "--retries", "2", "--max-file-size", "1M", code=1)
    causes = dict(line.strip().split(": ", 1) for line in result.stderr.splitlines()[-5:])
    assert digest(b"content") in causes["corrupt"]
    assert digest(b"xxxxxxx") in causes["corrupt"]
    assert "too large" in causes["endless"]
    assert "503" in causes["busy"]
    assert "404" in causes["gone"]
    assert shipped(project.root / "got") == {"good"}
    counts = faulty.take_counts()
    assert (counts["busy"], counts["gone"], counts["endless"]) == (3, 1, 1)

    wrong = fetch(project, faulty.url, "0" * 64, into="other", code=1)
    assert all(part in wrong.stderr for part in ("checksums.txt", "0" * 64, pin))
    assert shipped(project.root / "other") == set()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_next_process_resumes_a_killed_one(project, faulty, number):
    pin = write_directory(faulty.root, {"large": LARGE})
    faulty.faults["large"] = [stall_after(3 << 20)]
    running = project.spawn("fetch", faulty.url, "--sha256", pin, "--into", "got")
    project.started.append(running)
    got = project.root / "got"
    wait_until(lambda: any(p.stat().st_size == 3 << 20 for p in got.rglob("*.part")), "it stalls")
    if number == signal.SIGINT:
        wait_until(lambda: "0 of 1 file" in running.stderr, "it reports progress into a file")
    os.kill(running.pid, number)
    running.finish((-number, 128 + number))
    assert shipped(got) == set()
    fetch(project, faulty.url, pin)
    assert faulty.ranges("large") == [None, f"bytes={3 << 20}-"]
    assert contents(got) == contents(faulty.root)


def test_a_listing_that_leaves_the_directory_or_is_none_is_refused(project, faulty):
    outside = project.root / "outside"
    listings = [
        *(f"{digest(b'')}  {path}\n" for path in ("../outside", outside, "a/../../outside")),
        f"{digest(b'')}  .kjit-fetch/lock\n",
        f"{digest(b'')}  a\n{digest(b'a')}  ./a\n",
        "<html>Please sign in</html>",
    ]
    for listing in listings:
        (faulty.root / "checksums.txt").write_text(listing)
        result = fetch(project, faulty.url, digest(listing.encode()), code=1)
        assert "checksums.txt" in result.stderr
        assert faulty.take_counts() == {"checksums.txt": 1}
        assert not outside.exists()


def test_a_token_reaches_its_own_host_only_and_no_log(project, faulty):
    pin = write_directory(faulty.root, {"a": b"a", "b": b"b"})
    with Faulty.start(faulty.root) as other:
        faulty.faults["a"] = [refuse(307, Location=f"{other.url}/a")]
        faulty.faults["b"] = [refuse(500), refuse(302, Location="/b")]
        result = fetch(project.but(env={"KJIT_TOKEN": TOKEN}), faulty.url, pin, "-v")
        assert {request["Authorization"] for request in faulty.requests} == {f"Bearer {TOKEN}"}
        assert ["Authorization" in request for request in other.requests] == [False]
    assert TOKEN not in result.stderr + result.stdout

    faulty.usual = refuse(401)
    url = faulty.url.replace("://", f"://user:{TOKEN}@") + f"/?signature={TOKEN}"
    result = fetch(project, url, pin, "-v", into="other", code=1)
    assert "401" in result.stderr
    assert TOKEN not in result.stderr + result.stdout
    assert faulty.requests[-1]["target"] == f"/checksums.txt?signature={TOKEN}"
    assert faulty.requests[-1]["Authorization"].startswith("Basic ")


def test_tls_needs_a_trusted_ca_and_a_private_directory_its_token(project, nginx):
    pin = write_directory(nginx.root / "private/tls", CUBINS)
    url = f"{nginx.tls_url}/private/tls"
    assert "KJIT_CA_BUNDLE" in fetch(project, url, pin, code=1).stderr
    assert "KJIT_TOKEN" in fetch(project, url, pin, "--ca-bundle", nginx.ca, code=1).stderr
    token = project.write("token", f"{TOKEN}\n")
    fetch(project.but(env={"KJIT_CA_BUNDLE": nginx.ca}), url, pin, "--token-file", token)
    assert contents(project.root / "got") == contents(nginx.root / "private/tls")


def test_proxies_and_mirrors_stand_in_for_a_dead_host(project, faulty):
    pin = write_directory(faulty.root / "a b", {"a": b"a"})
    with dead_url() as dead:
        url = f"{dead}/a%20b"
        assert dead in fetch(project, url, pin, "--retries", "0", code=1).stderr
        fetch(project, url, pin, "--proxy", faulty.url, into="0")
        assert faulty.requests[-1]["target"] == f"{url}/a"
        settings = [("http_proxy", faulty.url), ("KJIT_MIRROR", faulty.root)]
        settings += [("KJIT_MIRROR", faulty.url), ("KJIT_MIRROR", faulty.url.split("/")[-1])]
        for number, (name, value) in enumerate(settings, 1):
            fetch(project.but(env={name: value}), url, pin, into=str(number))
            assert contents(project.root / str(number)) == contents(faulty.root / "a b")


def test_an_html_listing_is_mirrored_only_on_request(project, nginx, faulty):
    source = nginx.root / "listed"
    write_directory(source, CUBINS | {"a&b c.h": b"odd"})
    (source / "checksums.txt").unlink()
    assert "--unverified" in fetch(project, f"{nginx.url}/listed", None, code=2).stderr
    result = fetch(project, f"{nginx.url}/listed", None, "--unverified")
    assert "unverified" in result.stderr
    assert result.report["verified"] is False
    assert shipped(project.root / "got") == {*contents(source), "checksums.txt"}
    project.run("verify", "got", "--sha256", result.report["sha256"])

    with dead_url() as dead:
        links = ("../up", "%2E%2E/up", "/up", f"{dead}/up", "?C=N", "/in/one", "./two")
        page = "".join(f"<A HREF='{link}'>x</A>" for link in links).encode()
        write_directory(faulty.root, dict.fromkeys(("up", "in/one", "in/two"), b"x"))
        faulty.faults["in/"] = [lambda request: request.answer(200, page)]
        fetch(project, f"{faulty.url}/in", None, "--unverified", into="other")
    assert set(faulty.take_counts()) == {"in/checksums.txt", "in/", "in/one", "in/two"}
    faulty.usual = lambda request: request.answer(200, b'<a href="deeper/">')
    faulty.faults["checksums.txt"] = [refuse(404)]
    assert "does not end" in fetch(project, faulty.url, None, "--unverified", code=1).stderr


def test_a_terminal_gets_a_bar(project, faulty):
    pin = write_directory(faulty.root, CUBINS)
    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb"):
        args = ("fetch", faulty.url, "--sha256", pin, "--into", "got")
        project.spawn(*args, stderr=terminal).finish()
        assert f"of {len(CUBINS)} files".encode() in screen.read(1 << 16).partition(b"] ")[2]


def test_bad_usage_is_named_before_any_request(project, faulty):
    pin = "0" * 64
    for url, sha256, *args, word in [
        (faulty.url, "abc", "--sha256"),
        (faulty.url.replace("http", "ftp"), pin, "ftp://"),
        (faulty.url, pin, "--unverified", "--unverified"),
        (faulty.url, pin, "-j", "0", "--connections"),
        (faulty.url, pin, "--timeout", "0", "--timeout"),
        (faulty.url, pin, "--token-file", "none", "--token-file"),
    ]:
        assert word in fetch(project, url, sha256, *args, code=2).stderr
    assert files_under(project.root) == []
    project.write("file", "")
    assert "file" in fetch(project, faulty.url, pin, into="file", code=1).stderr
    assert faulty.requests == []
