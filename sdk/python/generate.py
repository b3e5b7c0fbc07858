"""Writes the SDK's types and routes from api/openapi.json, and its sync half from its async one.

With --check it writes nothing, and fails if a file is stale.
"""

import json
import keyword
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import unasync  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "sdk/python/src/mayfly_sandbox"
API = json.loads((ROOT / "api/openapi.json").read_text())
SCHEMAS = API["components"]["schemas"]

# The schemas that users meet. Those that they refer to come with them.
RESULTS = """Sandbox Process FileInfo CodeResult Verdict JudgeStart DebugSandbox Snapshot Template Image Network Logs
    EgressLog Bandwidth URL Presets Shape RootfsCatalog SystemInfo Whoami Readiness DiskUsage Verification
    Account NewAccount Key NewKey AccessToken NewAccessToken AuditEvent Event ForkTree Prices UsageReport Entry Settings
    Metrics MetricsSeries SandboxMetrics LoadSeries Disk AttachedDisk DiskAttached""".split()  # noqa: SIM905
INPUTS = ["CreateBody", "EditBody", "ForkBody", "JudgeRequest", "Program", "TemplateBody"]
INPUTS += ["AccountRequest", "AccountEdit", "SettingsEdit"]
NAMES = {
    "Sandbox": "SandboxInfo",
    "Process": "ProcessInfo",
    "CreateBody": "CreateOptions",
    "EditBody": "EditOptions",
    "ForkBody": "ForkOptions",
    "JudgeRequest": "JudgeOptions",
    "TemplateBody": "TemplateOptions",
    "AccountRequest": "AccountOptions",
}
INPUT_NAMES = NAMES | {"Start": "StartOptions"}
# Fields that are a method's own parameters.
PARAMETERS = {
    "AccountRequest": ["id"],
    "ForkBody": ["count"],
    "JudgeRequest": ["programs"],
    "TemplateBody": ["name", "dockerfile", "context"],
}
# Fields that a repr leaves out, so that they stay out of logs.
SECRETS = {"NewKey": "secret", "NewAccessToken": "token"}
# Defaults for fields that the first release lacked, so that its answers and its users' constructors still do.
LATER = {("Sandbox", "running_seconds"): "0"}
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
EMPTY = {"list": "field(default_factory=list)", "dict": "field(default_factory=dict)", "bool": "False"}


class Types:
    """Dataclasses for results, or TypedDicts for inputs, each after those that it refers to."""

    def __init__(self, roots: list[str], *, inputs: bool) -> None:
        self.inputs = inputs
        self.classes: dict[str, str] = {}
        for root in roots:
            self.define(root)

    def define(self, schema_name: str) -> str:
        name = (INPUT_NAMES if self.inputs else NAMES).get(schema_name, schema_name)
        schema = SCHEMAS[schema_name]
        lines = [f"class {name}(TypedDict, total=False):"]
        if not self.inputs:
            lines = ["@dataclass(frozen=True, kw_only=True)", f"class {name}:"]
        for key, value in schema["properties"].items():
            if key not in PARAMETERS.get(schema_name, []):
                line = self.field(key, value, key in schema.get("required", []))
                default = "field(repr=False)" if SECRETS.get(schema_name) == key else LATER.get((schema_name, key))
                lines.append(f"    {line} = {default}" if default else f"    {line}")
                if doc := value.get("description"):
                    text = '"""' + doc.replace("\\", "\\\\").replace('"', "'") + '."""'
                    lines.append(textwrap.indent(textwrap.fill(text, 110), "    "))
        self.classes[name] = "\n".join(lines)
        return name

    def field(self, key: str, schema: dict[str, Any], required: bool) -> str:
        name, hint = key, self.hint(schema)
        if key.endswith("_ms"):
            name, hint = key.removesuffix("_ms") + "_seconds", 'Annotated[float, "' + key + '"]'
            if "description" in schema:
                schema["description"] = re.sub(r"(\d+)000 if absent", r"\1 if absent", schema["description"])
        elif key.endswith("_base64"):
            name, hint = key.removesuffix("_base64"), 'Annotated[bytes, "' + key + '"]'
        elif key == "mode":
            hint, schema["description"] = 'Annotated[int, "mode"]', "Permission bits"
        elif keyword.iskeyword(key):
            name, hint = key + "_", f'Annotated[{hint}, "{key}"]'
        if self.inputs:
            return f"{name}: Required[{hint}]" if required else f"{name}: {hint} | None"
        if required:
            return f"{name}: {hint}" + (" | None" if "null" in schema.get("type", []) or "anyOf" in schema else "")
        empty = EMPTY.get(hint.partition("[")[0])
        return f"{name}: {hint} = {empty}" if empty else f"{name}: {hint} | None = None"

    def hint(self, schema: dict[str, Any]) -> str:
        schema = schema.get("anyOf", [schema])[0]
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return "str" if name == "NetworkRef" else self.define(name)
        kind = schema["type"][0] if isinstance(schema["type"], list) else schema["type"]
        if "enum" in schema:
            return f"Literal{json.dumps(schema['enum'])}"
        if kind == "array":
            return f"{'Sequence' if self.inputs else 'list'}[{self.hint(schema['items'])}]"
        if kind == "object":
            return f"{'Mapping' if self.inputs else 'dict'}[str, {self.hint(schema['additionalProperties'])}]"
        return "datetime" if schema.get("format") == "date-time" else SCALARS[kind]


def types() -> str:
    imports = """
        '''Results are dataclasses, and inputs are dicts. An annotation's string is the field's name in the REST API.'''

        from collections.abc import Mapping, Sequence
        from dataclasses import dataclass, field
        from datetime import datetime
        from typing import Annotated, Literal

        from typing_extensions import Required, TypedDict
    """
    results, inputs = Types(RESULTS, inputs=False).classes, Types(INPUTS, inputs=True).classes
    if both := results.keys() & inputs.keys():
        sys.exit(f"{both} must have another name as an input: add it to INPUT_NAMES")
    aliases = [
        f"{name} = Literal{json.dumps(SCHEMAS[schema]['properties'][name.lower()]['enum'])}"
        for name, schema in [("Signal", "SignalRequest"), ("Status", "Sandbox"), ("Bucket", "UsageReport")]
    ]
    return "\n\n".join([textwrap.dedent(imports), *aliases, *results.values(), *inputs.values()])


def routes() -> str:
    table = {
        operation["operationId"]: (method.upper(), re.sub(r"{\w+}", "{}", path))
        for path, methods in API["paths"].items()
        for method, operation in methods.items()
    }
    return f"ROUTES = {table!r}"


def sync_half() -> dict[Path, str]:
    sources = sorted((PACKAGE / "_async").glob("*.py"))
    words = {word: word[5:] for source in sources for word in re.findall(r"\bAsync[A-Z]\w+", source.read_text())}
    words |= {"_async_io": "_sync_io", "aclose": "close", "aclosing": "closing", "aiter_bytes": "iter_bytes"}
    words |= {"AbstractAsyncContextManager": "AbstractContextManager"}
    words |= {"anext": "next", "handle_async_request": "handle_request"}
    with tempfile.TemporaryDirectory() as out:
        unasync.unasync_files(map(str, sources), [unasync.Rule(str(PACKAGE / "_async"), out, words)])
        texts = {source.name: Path(out, source.name).read_text() for source in sources}
    # unasync does not know these types.
    for pattern, plain in [
        (r"\bGenerator\[(.+), None\]", r"Generator[\1, None, None]"),
        (r"Awaitable\[(\w+)\]", r"\1"),
    ]:
        texts = {name: re.sub(pattern, plain, text) for name, text in texts.items()}
    return {PACKAGE / "_sync" / name: text for name, text in texts.items()}


def tidy(path: Path, text: str, origin: str) -> str:
    text = f"# Generated from {origin} by `make generate-python`. DO NOT EDIT.\n{text.lstrip()}"
    for command in [["check", "--select", "I,F401", "--fix-only"], ["format"]]:
        ruff = [str(Path(sys.executable).with_name("ruff")), *command, "--quiet", "--no-cache", "--stdin-filename"]
        text = subprocess.run([*ruff, path], input=text, text=True, stdout=subprocess.PIPE, check=True, cwd=ROOT).stdout
    return text


def main() -> None:
    files = {path: tidy(path, text, f"../_async/{path.name}") for path, text in sync_half().items()}
    for name, text in [("types.py", types()), ("_routes.py", routes())]:
        files[PACKAGE / name] = tidy(PACKAGE / name, text, "api/openapi.json")
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    stale += [path for path in (PACKAGE / "_sync").glob("*.py") if path not in files]
    if stale and sys.argv[1:] == ["--check"]:
        sys.exit(f"stale: {', '.join(str(path.relative_to(ROOT)) for path in stale)}; run `make generate-python`")
    for path in stale:
        if path in files:
            path.write_text(files[path])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
