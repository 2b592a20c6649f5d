"""kjit reads its JSON Schema as a general validator does."""

import json
import re
import subprocess

import pytest
from harness import REPOSITORY, tool
from processes import PATIENCE
from viewers import viewer

pytestmark = pytest.mark.schema

SAMPLES = (None, True, 1, -1, 1.5, "x", "{{ x }}", [], {})
# The least that an object must hold, by its place.
REQUIRED = {
    "sources": {"path": "a.cu"},
    "prebuilt": {"url": "u", "sha256": "s"},
    "when": {"if": {}, "then": {}},
}


@pytest.fixture
def schema(project):
    return project.run("schema").report


def places(schema, node, path=()):
    """Each place in a spec that the schema describes. A list's element is 0, and any key "x"."""
    if "$ref" in node:
        node = schema["definitions"][node["$ref"].rpartition("/")[2]]
    yield path, node
    children = dict(node.get("properties", {}))
    if "items" in node:
        children[0] = node["items"]
    if isinstance(node.get("additionalProperties"), dict):
        children["x"] = node["additionalProperties"]
    for key, child in children.items():
        yield from places(schema, child, (*path, key))


def manifest_with(path, value):
    """Defaults without a spec are checked for keys and types, and for nothing else."""
    for depth in reversed(range(len(path))):
        if path[depth] != 0:
            value = {path[depth]: value}
        elif isinstance(value, dict) and depth < len(path) - 1:
            value = [REQUIRED.get(path[depth - 1], {}) | value]
        else:
            value = [value]
    return {"defaults": value, "specs": []}


def parse(project, file):
    return project.run("status", file, "--arch", "sm_90a", code=(0, 2))


def refused_by_schema(project, files):
    project.write("schema", project.run("schema").stdout)
    argv = [viewer("check-jsonschema"), "--schemafile", "schema", "-o", "json", *files]
    done = subprocess.run(
        argv, cwd=project.root, capture_output=True, timeout=PATIENCE, check=False
    )
    report = json.loads(done.stdout)
    assert not report.get("parse_errors")
    return {error["filename"] for error in report["errors"]}


def test_the_schema_is_valid_and_describes_every_key(project, schema):
    tool(
        viewer("check-jsonschema"),
        "--check-metaschema",
        project.write("s.json", json.dumps(schema)),
    )
    described = places(schema, schema["definitions"]["spec"])
    assert [
        p for p, node in described if p and p[-1] not in (0, "x") and "description" not in node
    ] == []


def test_schema_and_parser_accept_the_same_values(project, schema):
    manifests = [{"specs": [], "version": version} for version in (*SAMPLES, 0, 2)]
    manifests += [{"version": 1}, {"sources": []}, [{"sources": []}], 3]
    for path, node in places(schema, schema["definitions"]["spec"]):
        # The settings under `then` are the spec's own, in the schema and in the parser.
        if path[:3] != ("when", 0, "then") or len(path) == 3:
            values = (*SAMPLES, *node.get("enum", ()))
            manifests += [manifest_with(path, value) for value in values]
        if "properties" in node:
            manifests.append(manifest_with(path, {"unknown": 1}))
        if "propertyNames" in node:
            manifests += [manifest_with(path, {key: [1]}) for key in ("a_1", "1a", "a-b", "arch")]
    manifests.append(manifest_with(("when", 0, "if", "toolkit"), ">=12.4,<13"))
    files = {f"{number}.json": manifest for number, manifest in enumerate(manifests)}
    for file, manifest in files.items():
        project.write(file, json.dumps(manifest))
    refused = refused_by_schema(project, files)
    assert 100 < len(refused) < len(files) - 100
    assert [
        manifest
        for file, manifest in files.items()
        if (parse(project, file).code == 2) != (file in refused)
    ] == []


def test_the_schema_accepts_the_manifests_in_specs(project):
    files = []
    for number, path in enumerate((REPOSITORY / "specs").rglob("*.json")):
        files.append(f"{number}-{path.name}")
        project.write(files[-1], re.sub(r"(?m)^\s*//.*", "", path.read_text()))
    assert files
    assert refused_by_schema(project, files) == set()
