"""No secret reaches a file or a message."""

import base64
import json

import pytest
from demands import Server
from harness import RETURN_VALUE, files_under, library, quick
from servers import write_directory

SECRET = "Zq7hunter"
PASSWORDS = [SECRET, f"{SECRET}/{SECRET}", f"/{SECRET}", f"{SECRET}?{SECRET}#{SECRET}"]


def with_login(url, password):
    return url.replace("://", f"://user:{password}@")


def leaks(project):
    """Among all that kjit wrote and said. Only the project's own files may hold the secret."""
    files = [path for path in files_under(project.base) if path.parent != project.root]
    return [path for path in files if SECRET.encode() in path.read_bytes()]


def pinned(project, faulty, url):
    pin = write_directory(faulty.root, {"m.h": b"#define VALUE 7\n"})
    project.write("m.c", f'#include "m.h"\n{RETURN_VALUE}')
    return library("m", prebuilt=[{"url": url, "sha256": pin}])


def look_around(project):
    project.run("status", "--out", project.out, "--html", project.base / "r.html", code=None)
    project.run("explain", "m", "--out", project.out, "--json", code=None)
    project.run("compile-commands", "--out", project.out, "--exact", code=None)


@pytest.mark.parametrize("password", [*PASSWORDS[:-1], quick(PASSWORDS[-1])])
@pytest.mark.parametrize("through", ["text", "password", "url"])
def test_the_password_of_a_download_is_sent_and_kept_nowhere(project, faulty, password, through):
    sent = []
    faulty.faults["m.h"] = [
        lambda request: (sent.append(request.headers["Authorization"]), request.serve())
    ]
    url = with_login(faulty.url, password)
    written = {"text": url, "password": with_login(faulty.url, "${A}"), "url": "${B}"}[through]
    project.manifest(pinned(project, faulty, written))
    informed = project.but(env={"A": password, "B": url})
    informed.build("-v", "--trace", project.base / "trace.json")
    informed.build()
    assert project.value() == 7
    assert sent == ["Basic " + base64.b64encode(f"user:{password}".encode()).decode()]
    project.run("status", "--out", project.out, "--check")
    look_around(informed)
    assert leaks(project) == []


@pytest.mark.parametrize(
    "url",
    [
        *(with_login("http://HOST/x", password) for password in PASSWORDS),
        f"http://user:a@HOST/{SECRET}@HOST/x",
        f"http://user:{SECRET}/a@{SECRET}@HOST/x",
        f"http://HOST/x?signature={SECRET}&user=a@{SECRET}",
        f"ftp://user:{SECRET}/{SECRET}@HOST/x?{SECRET}",
    ],
)
def test_a_failure_shows_no_secret(project, faulty, url):
    url = url.replace("HOST", faulty.url.split("/")[2])
    project = project.but(env={"KJIT_RETRIES": 0})
    project.manifest(pinned(project, faulty, url))
    project.build("-v", code=(1, 2))
    project.libraries("m")
    project.new_out().build("-v", "--remote", url, code=(0, 2))
    project.but(env={"KJIT_REMOTE": url}).run("doctor", "machine", "--json", code=None)
    project.run("fetch", url, "--unverified", "--into", "got", code=(1, 2))
    project.run("verify", "a", url, code=2)
    assert leaks(project) == []


def test_a_proxy_that_cannot_be_parsed_is_not_quoted(project, faulty):
    proxy = with_login(faulty.url, f"{SECRET}/x").removeprefix("http://")
    fetch = "fetch", faulty.url, "--unverified", "--into", "got", "--retries", 0
    project.run(*fetch, "--proxy", proxy, code=1)
    assert leaks(project) == []


def test_the_seal_notices_a_variable_without_holding_it(project, faulty):
    project.libraries("m")
    remote = {"KJIT_REMOTE": with_login(faulty.url, SECRET), "KJIT_REMOTE_READ_ONLY": 1}
    project.but(env=remote).build()
    project.but(
        env={"KJIT_REMOTE": faulty.url, "KJIT_TOKEN": SECRET} | {"KJIT_REMOTE_READ_ONLY": 1}
    ).build()
    assert (project.out / ".kjit/seal").exists()
    assert leaks(project) == []


def test_a_token_that_a_manifest_passes_on_counts_and_is_kept_nowhere(project):
    body = 'echo "got $1" >&2; [ -z "$FAIL" ] && echo "#define VALUE ${#1}" >m.h'
    project.script("make.sh", body)
    project.write("m.c", f'#include "m.h"\n{RETURN_VALUE}')
    generate = {"command": ["./make.sh", "${API_TOKEN}"]}
    project.manifest(library("m", generate=generate, defines={"UNUSED": "${API_TOKEN}"}))
    project.new_out().but(env={"API_TOKEN": SECRET, "FAIL": 1}).build(code=1)
    for token in SECRET, f"{SECRET}//more/":
        informed = project.but(env={"API_TOKEN": token})
        informed.build("-v")
        assert project.value() == len(token)
        look_around(informed)
        assert leaks(project) == []


def test_a_record_holds_no_password(project, faulty):
    spec = pinned(project, faulty, with_login(faulty.url, SECRET))
    record = project.base / "record.json"
    with Server(project) as server:
        assert server.ask(spec=spec, name="m", record=str(record))["ok"]
    (entry,) = json.loads(record.read_text())["recorded"]
    assert entry["definition"]["prebuilt"][0]["url"] == faulty.url
    assert leaks(project) == []
