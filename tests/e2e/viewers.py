"""The programs that read kjit's files: a headless Firefox, and others beside it."""

import contextlib
import json
import os
import re
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from processes import PATIENCE, Running, wait_until

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


def viewer(name):
    if not os.environ.get("KJIT_VIEWERS"):
        pytest.skip("KJIT_VIEWERS is not set; run the tests through tools/test")
    return Path(os.environ["KJIT_VIEWERS"], "bin", name)


class Browser:
    """The few WebDriver commands that the tests need."""

    def __init__(self, url):
        self.url = url
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    @classmethod
    @contextlib.contextmanager
    def start(cls, home, dark=False):
        prefix = viewer("geckodriver").parents[1]
        env = {"HOME": str(home), "TMPDIR": str(home), "PATH": os.environ["PATH"]}
        env |= {"LD_LIBRARY_PATH": str(prefix / "lib"), "FONTCONFIG_PATH": f"{prefix}/etc/fonts"}
        argv = [viewer("geckodriver"), "--port", "0", "--websocket-port", "0"]
        driver = Running(argv, home, env, home / "driver")
        try:

            def address():
                return re.search(r"Listening on (\S+)\n", driver.logs[0].read_text())

            wait_until(address, "geckodriver listens")
            browser = cls(f"http://{address()[1]}/session")
            options = {
                "binary": str(viewer("FirefoxApp") / "firefox"),
                "args": ["-headless", "--width=1280", "--height=1000"],
                "prefs": {"network.dns.disabled": True, "ui.systemUsesDarkTheme": int(dark)},
            }
            session = browser.ask("", capabilities={"alwaysMatch": {"moz:firefoxOptions": options}})
            browser.url += "/" + session["sessionId"]
            yield browser
        finally:
            driver.kill_family()

    def ask(self, command, method="POST", **body):
        data = json.dumps(body).encode() if method == "POST" else None
        request = urllib.request.Request(self.url + command, data, method=method)
        request.add_header("Content-Type", "application/json")
        try:
            with self.opener.open(request, timeout=PATIENCE) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{command}: {json.load(error)['value']['message']}") from None

    def open(self, file):
        self.ask("/url", url=file.as_uri())

    def value(self, expression, *arguments):
        return self.ask("/execute/sync", script=f"return {expression}", args=arguments)

    def each(self, selector, expression="it.textContent"):
        everything = "[...document.querySelectorAll(arguments[0])]"
        return self.value(f"{everything}.map((it) => {expression})", selector)

    def table(self, selector):
        return self.each(f"{selector} tr", "[...it.cells].map((cell) => cell.textContent)")

    def find(self, selector):
        return "/element/" + self.ask("/element", using="css selector", value=selector)[ELEMENT]

    def click(self, selector):
        self.ask(self.find(selector) + "/click")

    def type(self, selector, text):
        self.ask(self.find(selector) + "/clear")
        self.ask(self.find(selector) + "/value", text=text)
