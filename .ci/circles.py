"""Fails if Rust files of one crate import each other in a circle. A module may use the modules that it lies in."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]


def modules_in(source: Path) -> dict[Module, Path]:
    modules = {}
    for file in source.rglob("*.rs"):
        steps = file.relative_to(source).with_suffix("").parts
        if not file.stem.endswith(("tests", "main")):
            modules[steps[:-1] if file.stem in ("mod", "lib") else steps] = file
    return modules


def paths_in(text: str) -> list[str]:
    """Every path that the code names, with those of `a::{b, c}` written out."""
    code = re.sub(r"//.*", "", text.split("#[cfg(test)]\nmod tests {")[0])
    group = re.compile(r"([\w:]+::)\{([^{}]*)\}")

    def written_out(match: re.Match[str]) -> str:
        return ", ".join(match[1] + item.strip() for item in match[2].split(",") if item.strip())

    while group.search(code):
        code = group.sub(written_out, code)
    return re.findall(r"(?:\w+::)+\w+", code)


def module_of(path: str, user: Module, modules: dict[Module, Path]) -> Module:
    """The innermost module that `path` leads into. For a path into another crate, that is `user` itself."""
    module = user
    for step in path.split("::"):
        if step == "crate":
            module = ()
        elif step == "super":
            module = module[:-1]
        elif (*module, step) in modules:
            module = (*module, step)
        elif step != "self":
            break
    return module


def circle_in(source: Path) -> list[Path]:
    modules = modules_in(source)
    imports = {}
    for user, file in modules.items():
        used = {module_of(path, user, modules) for path in paths_in(file.read_text())}
        imports[file] = {modules[module] for module in used if module != user[: len(module)]}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


if __name__ == "__main__":
    for source in [Path("src"), *Path("crates").glob("*/src")]:
        if circle := circle_in(source):
            sys.exit("these files import each other in a circle:\n  " + "\n  ".join(map(str, circle)))
