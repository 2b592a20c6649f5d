"""`kjit status --html` in a real browser, and `--markdown` through GitHub's renderer."""

import html
import json
import re
import shutil

import pytest
from harness import Project, device, library, tool
from viewers import Browser, viewer

# 64 live values do not fit the 32 registers that blocks of 1024 threads, two at once, leave.
KERNEL = """
template <int Values, int Threads>
__global__ void __launch_bounds__(Threads, 2) hold(volatile float* x) {
  float kept[Values];
  _Pragma("unroll") for (int i = 0; i < Values; ++i) kept[i] = x[i];
  _Pragma("unroll") for (int i = 0; i < Values; ++i) x[i] = kept[Values - 1 - i];
}
"""
MARKUP = "</script><img src=x onerror=document.title=1> /*DATA*/ <!-- ``` | **b** &lt;"
ODD_NAME = "<b>`a|b*&amp;"
ROWS = "#table > tbody >"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser.start(tmp_path_factory.mktemp("browser"), dark=True) as started:
        yield started


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Four kernels and a failure from the last build, and a library that it found in the cache."""
    with Project.create(tmp_path_factory.mktemp("report")) as project:
        project.libraries("m")
        project.new_out().build()
        project.write("hold.cuh", KERNEL)
        project.write("bad.c", f'#error {MARKUP.replace("/*DATA*/", "")}\n#error "{MARKUP}"\n')
        hold = device(
            "hold_{{ values }}_{{ threads }}",
            "hold.cuh",
            matrix={"values": [8, 64], "threads": [128, 1024]},
            kernels=["hold<{{ values }}, {{ threads }}>"],
        )
        project.manifest(hold, library("m"), library(ODD_NAME, "bad.c"))
        result = project.build("--keep-going", "-j2", code=1)
        project.kernels = {row["name"]: row["kernels"][0] for row in result.ready[:4]}
        yield project


def show(browser, project):
    page = project.new_path("page").with_suffix(".html")
    project.run("status", "--out", project.out, "--html", page)
    browser.open(page)
    return page


def tiles(browser):
    return dict(browser.each(".tile", "[it.firstChild.textContent, it.children[0].textContent]"))


def names(browser):
    return [row[0] for row in browser.table(ROWS)]


def seconds(text):
    return float(text.removesuffix(" s"))


def markdown(project, *args, code=0):
    text = project.run("status", "--out", project.out, "--markdown", *args, code=code).stdout
    script = (
        "import cmarkgfm, sys; print(cmarkgfm.github_flavored_markdown_to_html("
        "sys.stdin.read(), cmarkgfm.Options.CMARK_OPT_UNSAFE))"
    )
    return tool(viewer("python"), "-X", "utf8", "-c", script, input=text.encode())


@pytest.mark.browser
def test_the_page_has_each_artifact_and_its_sums(browser, built):
    show(browser, built)
    assert browser.value("document.title") == "kjit: 5 ready, 1 failed"
    rows = {row[0]: row for row in browser.table(ROWS)}
    assert {name: (row[1], row[3]) for name, row in rows.items()} == {
        **dict.fromkeys(built.kernels, ("ready", "compiled")),
        "m": ("ready", "cache"),
        ODD_NAME: ("failed", ""),
    }
    assert all(rows[name][6] == str(kernel["registers"]) for name, kernel in built.kernels.items())
    specs = {row[0]: row for row in browser.table("#specs")}
    assert specs["hold_{{ values }}_{{ threads }}"][1] == "4/4"
    assert [row[:2] for row in browser.table("#archs")[1:]] == [["sm_90a", "5/6"]]
    assert tiles(browser)["Saved by the cache"] == rows["m"][4] == specs["m"][2]
    assert 0 < seconds(rows["m"][4]) < seconds(tiles(browser)["Compile time"])
    assert browser.value("performance.getEntriesByType('resource').length") == 0


@pytest.mark.browser
def test_a_batch_counts_once_and_the_timeline_has_its_job(browser, built):
    show(browser, built)
    jobs = [title.split("\n") for title in browser.each("#timeline div", "it.title")]
    batches = [seconds(time.split(",")[0]) for label, time in jobs if label.startswith("hold_")]
    assert 0 < len(batches) < 4
    assert any(label.startswith(ODD_NAME) for label, _ in jobs)
    [time] = [row[2] for row in browser.table("#specs") if row[0].startswith("hold_")]
    assert min(batches) - 0.1 <= seconds(time) <= sum(batches) * 1.3 + 0.1


@pytest.mark.browser
def test_the_table_sorts_filters_and_opens_a_row(browser, built):
    show(browser, built)
    browser.click("#table th:nth-child(7) button")
    registers = sorted(str(kernel["registers"]).zfill(3) for kernel in built.kernels.values())
    assert [row[6].zfill(3) for row in browser.table(ROWS)[:4]] == registers[::-1]
    browser.click("#table th:nth-child(7) button")
    assert [row[6].zfill(3) for row in browser.table(ROWS)[:4]] == registers
    browser.type("#search", "HOLD values=8")
    assert sorted(names(browser)) == ["hold_8_1024", "hold_8_128"]
    browser.type("#search", "values=6")
    assert names(browser) == []
    browser.type("#search", "sm_90a")
    browser.click("#spilling")
    assert names(browser) == ["hold_64_1024"]
    browser.click("#table td button")
    assert browser.table(".detail")[1][0] == "hold<64, 1024>"
    browser.click("#spilling")
    browser.click("#state option[value=failed]")
    assert names(browser) == [ODD_NAME]


@pytest.mark.browser
def test_registers_and_spills_are_laid_over_the_matrix(browser, built):
    show(browser, built)
    browser.click("#matrix-down option[value=values]")
    for figure, field in (("registers", "registers"), ("spills", "spill_bytes")):
        browser.click(f"#matrix-figure option[value={figure}]")
        assert browser.table("#matrix") == [["values \\ threads", "128", "1024"]] + [
            [str(values), *(str(built.kernels[f"hold_{values}_{n}"][field]) for n in (128, 1024))]
            for values in (8, 64)
        ]
    [spilling] = browser.each("#matrix .spill", "it.title")
    assert spilling.startswith("hold_64_1024\n")


@pytest.mark.browser
def test_names_and_logs_are_text(browser, built):
    show(browser, built)
    browser.click("#failures summary")
    [log] = browser.each("#failures pre", "it.innerText")
    assert MARKUP in log
    assert browser.each("#failures .failed") == [f"{ODD_NAME} (sm_90a)"]
    assert browser.each("img, b") == []


@pytest.mark.browser
def test_the_page_follows_the_systems_theme_and_a_button(browser, built):
    def lightness():
        style = "getComputedStyle(document.body)"
        colours = browser.value(f"[{style}.backgroundColor, {style}.color]")
        return [sum(map(int, re.findall(r"\d+", colour))) // 3 for colour in colours]

    show(browser, built)
    page, text = lightness()
    assert page < 50 < 200 < text
    browser.click("#theme")
    page, text = lightness()
    assert text < 50 < 200 < page


@pytest.mark.browser
def test_thousands_of_rows_keep_the_document_and_the_summary_small(browser, project):
    project.write("m.c", "")
    project.manifest(
        library("m_{{ a }}_{{ b }}", "m.c", matrix={"a": [*range(100)], "b": [*range(50)]})
    )
    page = project.base / "page.html"
    result = project.run("status", *project.selection(), "--html", page, "--markdown")
    assert "And 4970 more" in result.stdout
    assert len(result.stdout) < 10_000
    browser.open(page)
    assert browser.value("document.querySelectorAll('*').length") < 1000
    browser.click("#next")
    assert browser.each("#shown") == ["51 to 100 of 5000"]
    browser.click("#table th button")
    browser.click("#table th button")
    assert names(browser)[:2] == ["m_99_49", "m_99_48"]
    browser.type("#search", "a=73 b=7")
    assert names(browser) == ["m_73_7"]


@pytest.mark.browser
def test_the_timeline_outlasts_a_build_with_nothing_to_do(browser, project):
    project.libraries("m")
    project.build()
    project.build()
    show(browser, project)
    assert [title.split("\n")[0] for title in browser.each("#timeline div", "it.title")] == [
        "m: m.c",
        "m: link",
    ]
    assert tiles(browser)["Saved by the cache"] == tiles(browser)["Compile time"] != "-"


@pytest.mark.browser
def test_a_directory_without_its_sources_and_records_still_gives_a_page(browser, project):
    project.libraries("m")
    project.build()
    (project.root / "spec.json").unlink()
    shutil.rmtree(project.cache)
    (project.out / "status.json").write_text(json.dumps({"artifacts": [1]}))
    (project.out / ".kjit" / "trace.json").write_bytes(b"\xff{")
    show(browser, project)
    [row] = browser.table(ROWS)
    assert (row[1], row[4]) == ("ready", "-")
    assert browser.each("#timeline div") == []


@pytest.mark.browser
def test_a_long_log_that_is_not_utf8_keeps_both_ends(browser, project):
    project.script("make.sh", r"exec >&2; printf 'first \377\n'; seq 100000; echo last; exit 1")
    project.manifest({"name": "m", "generate": {"command": ["./make.sh"]}})
    project.build(code=1)
    assert show(browser, project).stat().st_size < 300_000
    [log] = browser.each("#failures pre")
    assert re.search(r"first \ufffd\n1\n.* left out\].*100000\nlast", log, re.DOTALL)
    assert "first \ufffd" in markdown(project)


@pytest.mark.browser
def test_the_summary_renders_with_names_and_logs_as_text(built):
    page = markdown(built, "--check", code=1)
    assert "<h2>kjit: 5 ready, 1 failed</h2>" in page
    assert "no need to compile 1, which saved about" in page
    assert not re.search(r"<(img|b|strong|/script|!--)\b", page)
    rows = [
        [
            html.unescape(re.sub("</?code>", "", cell))
            for cell in re.findall("<td.*?>(.*)</td>", row)
        ]
        for row in page.split("<tr>")
    ]
    assert [ODD_NAME, "0 of 1", "-", "0 B", "-", "0"] in rows
    kernel = built.kernels["hold_64_1024"]
    figures = [str(kernel["registers"]), str(kernel["spill_bytes"])]
    assert ["hold_64_1024", "hold<64, 1024>", "sm_90a", *figures] in rows
    assert MARKUP in html.unescape(page[page.index("<pre") : page.index("</pre>")])


@pytest.mark.quick
def test_a_report_that_cannot_be_given_is_an_error(project):
    project.libraries("m")
    project.build()
    status = ("status", "--out", project.out)
    assert "--json" in project.run(*status, "--markdown", "--json", code=2).stderr
    assert "m.c/page.html" in project.run(*status, "--html", "m.c/page.html", code=1).stderr
    assert project.run(*status, "--html", "new/page.html", "--json").row()["state"] == "ready"
    assert (project.root / "new/page.html").read_text().startswith("<!DOCTYPE html>")
