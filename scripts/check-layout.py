"""Checks the rules of docs/architecture.md that the compiler does not.

Some crates must not depend on others, files must not import each other in a circle, and a type's
methods must be in one file.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FORBIDDEN = {
    "raftconf-raft": {"raftconf-model", "librocksdb-sys"},
    "raftconf-cli": {"openraft", "librocksdb-sys"},
    "raftconf-nacos": {"raftconf-rocketmq", "raftconf-web"},
    "raftconf-rocketmq": {"raftconf-nacos", "raftconf-web"},
    "raftconf-web": {"raftconf-nacos", "raftconf-rocketmq"},
}

Module = tuple[str, ...]


def forbidden_dependencies() -> Iterator[str]:
    for crate, forbidden in FORBIDDEN.items():
        command = ["cargo", "tree", "--locked", "--prefix=none", "--package", crate]
        tree = subprocess.check_output(command, cwd=ROOT, text=True)
        for found in forbidden & {line.split()[0] for line in tree.splitlines()}:
            yield f"{crate} must not depend on {found}"


def read_modules(source: Path) -> dict[Module, str]:
    """Returns the code of each file of a crate, without its tests and comments."""
    modules = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        if "tests" not in parts:
            code = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
            module = parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts
            modules[module] = re.sub(r"^\s*//.*", "", code, flags=re.MULTILINE)
    return modules


def paths_in(code: str) -> Iterator[Module]:
    """Yields each path, with `a::{b, c}` as `a::b` and `a::c`."""
    for path, names in re.findall(r"((?:\w+::)+)(\{[^;]*\}(?=;)|\w+)", code):
        for name in re.findall(r"[\w:]+", names):
            yield tuple((path + name).split("::"))


def absolute(path: Module, within: Module) -> Module:
    if path[0] == "crate":
        return path[1:]
    while path and path[0] == "super":
        path, within = path[1:], within[:-1]
    return within + tuple(part for part in path if part != "self")


def import_circle(modules: dict[Module, str]) -> list[Module]:
    """A re-export is no import, so a name counts for the file that defines it."""
    reexport = re.compile(r"^pub\S* use [^;]*;", flags=re.MULTILINE)
    reexported = {
        (*module, path[-1]): absolute(path, module)
        for module, code in modules.items()
        for path in paths_in("".join(reexport.findall(code)))
    }

    def defining_module(path: Module) -> Module:
        length = max(n for n in range(len(path) + 1) if path[:n] in modules)
        target = reexported.get(path[: length + 1])
        return defining_module(target) if target else path[:length]

    imports: dict[Module, set[Module]] = {}
    for module, code in modules.items():
        paths = paths_in(reexport.sub("", code))
        imports[module] = {defining_module(absolute(path, module)) for path in paths} - {module}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def scattered_types(modules: dict[Module, str]) -> Iterator[str]:
    """Yields each type that has methods in a file which does not define it."""
    files = defaultdict(list)
    for module, code in modules.items():
        for name in re.findall(r"^impl(?:<.*?>)? (\w+)(?:<[^ ]*>)? \{", code, flags=re.MULTILINE):
            if not re.search(rf"\b(struct|enum) {name}\b", code):
                files[name].append("::".join(module))
    for name, where in files.items():
        yield f"{name} has methods in {', '.join(where)}; move them to the file that defines it"


def problems() -> Iterator[str]:
    yield from forbidden_dependencies()
    programs = [ROOT / name for name in ("src", "bench/src", "jepsen/src", "jepsen/promises/src")]
    for source in sorted(ROOT.glob("crates/*/src")) + programs:
        modules, folder = read_modules(source), source.relative_to(ROOT)
        if circle := import_circle(modules):
            names = " -> ".join("::".join(module) or "crate" for module in circle)
            yield f"{folder}: these modules import each other in a circle: {names}"
        for problem in scattered_types(modules):
            yield f"{folder}: {problem}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
