"""Compiles the variants that the file `jobs` lists, which all have one source.

Triton is imported once, and the source once, or once for each target if it asks for the target.
Each variant then gets a fork of that process, so that it can neither crash nor influence another.
Job N leaves N.code and then N.json, after which a line on stdout says to look.
"""

from __future__ import annotations

import gc
import json
import os
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
from triton.compiler import code_generator
from triton.compiler.errors import CompilationError
from triton_compile import Compile, target_of
from triton_imports import Watcher, import_file, import_from_package
from triton_signature import RefusalError

HOME = Path.cwd()


class AbsentDriver:
    """Answers for the GPU that is being compiled for, as `tl.target_info` asks it."""

    def __init__(self, arch: str) -> None:
        self.arch = arch
        self.was_asked = False

    def get_current_target(self) -> Any:
        self.was_asked = True
        return target_of(self.arch)

    def get_current_device(self) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return __import__("torch").device("cuda", 0)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"kjit compiles without a GPU, so the driver has no '{name}'")


class Places:
    """Code names the spec's files by their paths from the manifest, and others by their modules, so
    it is the same wherever the project lies. Messages get the real paths."""

    def __init__(self) -> None:
        lines = os.environ.get("KJIT_PLACES", "").splitlines()
        places = {os.readlink(root): shown for root, shown in (x.split(" ", 1) for x in lines)}
        self.paths: dict[str, str] = {}
        self.functions: dict[str, tuple[str, int]] = {}
        construct = code_generator.CodeGenerator.__init__

        def init(generator: Any, *arguments: Any, **named: Any) -> None:
            function, path = named["jit_fn"], named["file_name"]
            name = function.__module__.replace(".", "/") + ".py"
            for directory, shown in places.items():
                if path.startswith(directory + "/"):
                    name = os.path.normpath(shown + path.removeprefix(directory))
            named["file_name"] = name
            self.paths[name] = path
            self.functions[function.src] = (path, named["begin_line"])
            construct(generator, *arguments, **named)

        code_generator.CodeGenerator.__init__ = init

    def reveal(self, log: str) -> str:
        for name, path in self.paths.items():
            pattern = rf"(?<![\w/.]){re.escape(name)}(?=\"?:\d)"
            log = re.sub(pattern, path.replace("\\", "\\\\"), log)
        return log

    def explain(self, error: BaseException) -> tuple[str, str]:
        """One line that names the user's file and line, and the whole story."""
        chain = [error]
        while isinstance(chain[-1], CompilationError) and chain[-1].__cause__:
            chain.append(chain[-1].__cause__)
        where, story = "", []
        for link in chain:
            if not isinstance(link, CompilationError) or link.src not in self.functions:
                continue
            path, first = self.functions[link.src]
            place = f"{path}:{first + getattr(link.node, 'lineno', 1) - 1}"
            story.append(place + ":\n" + re.sub(r"^at \d+:\d+:\n", "", str(link)))
            if not where or not path.startswith(os.path.dirname(triton.__file__) + "/"):
                where = place
        last = chain[-1]
        message = str(last)
        if isinstance(last, CompilationError):
            message = last.error_message or type(last).__name__
        elif not isinstance(last, RefusalError):
            message = f"{type(last).__name__}: {getattr(last, 'msg', None) or message}"
            story += [] if story else [message]
        if isinstance(last, SyntaxError):
            where = f"{last.filename}:{last.lineno}"
        cause = re.search(r"^ptxas.*(error|fatal).*", message, re.MULTILINE)
        line = cause[0] if cause else message.strip().split("\n")[0]
        return (f"{where}: error: {line}" if where else line), "\n".join(story)


class Batch:
    def __init__(self) -> None:
        self.settings = json.loads(Path("jobs").read_text())
        self.jobs: list[dict[str, Any]] = self.settings["jobs"]
        # The working directory has a link for each root.
        self.roots = {name: os.readlink(name) for name in self.settings["roots"]}
        root, _, name = self.settings["file"].partition("/")
        self.file = os.path.join(self.roots[root], name) if root else ""
        self.label = self.file or self.settings["module"]
        self.places = Places()
        self.watcher = Watcher(self.roots, set(self.settings["withheld"]) - set(os.environ))
        self.announcements = os.dup(1)
        self.import_log = ""

    def open_jobs(self) -> list[int]:
        return [i for i in range(len(self.jobs)) if not (HOME / f"{i}.json").exists()]

    def answer(self, index: int, result: dict[str, Any]) -> None:
        for key in result.keys() & {"error", "log"}:
            result[key] = self.name_generated(result[key])
        # kjit reads only Unicode, and a path or a message may hold any bytes.
        text = json.dumps(result, ensure_ascii=False).encode(errors="replace")
        (HOME / "answer").write_bytes(text)
        (HOME / "answer").rename(HOME / f"{index}.json")
        os.write(self.announcements, b"\n")

    def log(self, name: str) -> str:
        sys.stdout.flush()
        sys.stderr.flush()
        return self.places.reveal((HOME / name).read_text(errors="replace"))

    def name_generated(self, text: str) -> str:
        """This process has a private copy of generated files. kjit shows where the user's is."""
        return text.replace(self.roots["gen"] + "/", "gen/") if "gen" in self.roots else text

    def fork(self, log: str, work: Callable[[], None]) -> dict[str, Any]:
        """Returns what to answer for a job that the child has left open."""
        child = os.fork()
        if child == 0:
            try:
                output = os.open(HOME / log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
                os.dup2(output, 1)
                os.dup2(output, 2)
                signal.setitimer(signal.ITIMER_REAL, self.settings["time_limit"])
                work()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        text = self.log(log)
        how = f"died of signal {-status} ({signal.strsignal(-status)})" if status < 0 else "stopped"
        cause = re.search(r".*(error|ERROR|Error:|Assertion).*", text)
        reason = f"{self.label}: Triton {how}" + (f": {cause[0]}" if cause else "")
        return {"error": reason, "log": text, "signal": max(-status, 0)}

    def compile(self, index: int, source: ModuleType | Path) -> None:
        job = self.jobs[index]
        triton.runtime.driver.set_active(AbsentDriver(job["arch"]))
        try:
            code, result = Compile(job).run(source)
        except Exception as error:
            reason, story = self.places.explain(error)
            log = self.import_log + self.log("job.log")
            # A pass or parser prints its message, and raises only that it failed.
            printed = re.search(r"^.*: error: .*|^error: .*", log, re.MULTILINE)
            if printed and not isinstance(error, (CompilationError, RefusalError)):
                reason = re.sub(r'^loc\(.*?"([^"]+)":(\d+):\d+\)+', r"\1:\2", printed[0])
            if not reason.startswith("/"):
                reason = f"{self.label}: error: {reason}"
            starved = isinstance(error, MemoryError) or "failed with error code -9" in reason
            log = f"{reason}\n{story}\n{log}"
            return self.answer(index, {"error": reason, "log": log, "out_of_memory": starved})
        (HOME / f"{index}.code").write_bytes(code)
        log = self.import_log + self.log("job.log")
        return self.answer(index, result | self.watcher.finish() | {"log": log})

    def load(self) -> ModuleType | Path:
        if self.file and not self.file.endswith(".py"):
            self.places.paths[Path(self.file).name] = self.file
            return Path(self.file)
        sys.path[:0] = [self.roots[name] for name in self.settings["python_path"]]
        self.watcher.start()
        module = import_file(self.file) if self.file else import_from_package(self.label)
        os.chdir(HOME)
        return module

    def import_failure(self, error: BaseException) -> dict[str, Any]:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if self.watcher.matters(frame.filename)
        ]
        reason, _ = self.places.explain(error)
        if not isinstance(error, SyntaxError):
            where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else self.label
            reason = f"{where}: error: {reason}"
        if isinstance(error, ModuleNotFoundError):
            reason += f' (in {sys.executable}; see --python and "python_path")'
        elif "relative import" in reason:
            reason += ' (name a file inside a package by "module" and "python_path")'
        story = "".join(traceback.format_list(frames))
        return {"error": reason, "log": f"{reason}\n{story}{self.log('import.log')}"}

    def serve(self, arch: str) -> None:
        driver = AbsentDriver(arch)
        triton.runtime.driver.set_active(driver)
        source, failure = None, {}
        try:
            source = self.load()
        except BaseException as error:
            failure = self.import_failure(error)
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.import_log = self.log("import.log")
        # Or each fork's collector would touch, and so copy, every page.
        gc.freeze()
        for index in self.open_jobs():
            if driver.was_asked and self.jobs[index]["arch"] != arch:
                continue
            if source is not None:
                failure = self.fork("job.log", partial(self.compile, index, source))
            if not (HOME / f"{index}.json").exists():
                self.answer(index, failure)

    def run(self) -> None:
        while jobs := self.open_jobs():
            arch = self.jobs[jobs[0]]["arch"]
            failure = self.fork("import.log", partial(self.serve, arch))
            for index in self.open_jobs():
                if self.jobs[index]["arch"] == arch:
                    self.answer(index, failure)


def warm_up(archs: set[str]) -> None:
    """Does once what each fork would do for itself."""
    for target in map(target_of, archs):
        backend = triton.compiler.make_backend(target)
        backend.get_codegen_implementation(backend.parse_options({}))
        backend.get_module_map()
        backend.hash()


def main() -> None:
    # This is about a future release, and keys hold the present one.
    warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION is unset")
    # The user's modules may have any name, also that of one of these scripts.
    scripts = Path(__file__).resolve().parent
    sys.path.remove(str(scripts))
    for script in scripts.iterdir():
        sys.modules.pop(script.stem, None)
    batch = Batch()
    warm_up({job["arch"] for job in batch.jobs})
    batch.run()
    # Tearing Triton down takes longer than a small compile.
    os._exit(0)


main()
