"""The names that a user's program may rely on. Run it to add the new ones to names.txt.

A name of the headers, the Python package or the command is promised once the manual shows it as
code: in the README, in docs or in a sample. All other names may change.

- A member needs no class beside it, since programs write `context.bind` or `{.min = ...}`.
- A parameter or a flag counts if its function or its subcommand is shown too.
- A C struct that is shown is promised whole, since compiled programs rely on its layout.
"""

import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RECORD = Path(__file__).with_name("names.txt")
SOURCE_SUFFIXES = (".c", ".cpp", ".cu", ".h", ".py")
sys.path.insert(0, str(ROOT / "build/python"))


def output_of(*command):
    environment = {"TAUT_PYTHON": sys.executable, "PYTHONPATH": str(ROOT / "build/python")}
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=environment
    ).stdout


def in_headers():
    """Of C and C++. A C struct's members are numbered, since their order is part of the promise."""
    tags = output_of(
        shutil.which("ctags"),
        "-o-",
        "--sort=no",
        "--kinds-C++=+p",
        "--fields=+aKZ",
        "--language-force=C++",
        "--excmd=number",
        *sorted((ROOT / "include/taut").iterdir()),
    )
    rows = [line.split("\t") for line in tags.splitlines()]
    fields = [dict(field.split(":", 1) for field in row[4:]) for row in rows]
    aliases = {
        own.get("typeref", "").partition(":")[2]: row[0]
        for row, own in zip(rows, fields, strict=True)
        if row[3] == "typedef"
    }
    counts = {}
    for (name, _, _, kind, *_), own in zip(rows, fields, strict=True):
        scope = own.get("scope", "").partition(":")[2]
        is_hidden = own.get("access", "public") != "public" or kind == "namespace"
        if is_hidden or name.startswith("__anon") or "::detail" in scope:
            continue
        if not scope.startswith("taut") and kind in ("member", "enumerator"):
            counts[scope] = counts.get(scope, -1) + 1
            owner = f"{aliases.get(scope, scope)}." if kind == "member" else ""
            yield f"c {owner}{name} {counts[scope]}"
        else:
            yield f"c++ {scope}::{name}" if scope else f"c {name}"


def in_python():
    import taut.backend
    import taut.polygraphy
    import taut.serve
    import taut.tensorrt

    def describe(path, thing):
        yield f"python {path}"
        if inspect.isclass(thing):
            names = {*vars(thing), *getattr(thing, "__annotations__", ())}
            for name in names:
                if not name.startswith("_") or name in ("__init__", "__call__"):
                    yield from describe(f"{path}.{name}", getattr(thing, name, None))
        elif inspect.isfunction(thing) and not (thing.__doc__ or "").startswith("Private"):
            yield from (
                f"python {path}({x})" for x in inspect.signature(thing).parameters if x != "self"
            )

    for module in (taut, taut.backend, taut.polygraphy, taut.serve, taut.tensorrt):
        own = [
            name
            for name, thing in vars(module).items()
            if f"{getattr(thing, '__module__', '')}.".startswith(f"{module.__name__}.")
        ]
        for name in getattr(module, "__all__", own):
            if not name.startswith("_"):
                yield from describe(f"{module.__name__}.{name}", getattr(module, name))


def in_command(*command):
    text = output_of(ROOT / "build/bin/taut", *command, "--help")
    name = " ".join(["taut", *command])
    yield name
    yield from (f"{name} {flag}" for flag in re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", text))
    for word in re.findall(r"^  (\w+)  ", text.partition("Subcommands:")[2], re.M):
        yield from in_command(*command, word)


def current():
    return {*in_headers(), *in_python(), *in_command()}


def words(text):
    """Identifiers and flags."""
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*|[a-zA-Z_]\w*", text))


def shown_words(tree):
    pages = [path.read_text() for path in [tree / "README.md", *tree.glob("docs/*.md")]]
    code = [text for page in pages for text in re.findall(r"```.*?```|`.*?`", page, re.DOTALL)]
    samples = [path for path in tree.glob("samples/**/*") if path.suffix in SOURCE_SUFFIXES]
    return words("\n".join([*code, *(path.read_text() for path in samples)]))


def own_part(line):
    """What must be shown of a line of names.txt."""
    language, _, name = line.partition(" ")
    if language == "c":
        return name.partition(".")[0]
    return re.split(r"::|\.", re.sub(r"\.__(init|call)__", "", name))[-1]


def documented(names, tree=ROOT):
    shown = shown_words(tree)
    return {name for name in names if words(own_part(name)) <= shown}


def recorded():
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    promised = recorded() | documented(current())
    RECORD.write_text("".join(f"{name}\n" for name in sorted(promised)))
