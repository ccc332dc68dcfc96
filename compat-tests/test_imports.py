"""The source's modules depend on each other one way."""

import graphlib
import re
from collections import defaultdict

import pytest

from beds.libraries import ROOT

ENGINE = ROOT / "crates/ibmad-engine/src"
C_LAYER = ROOT / "src"


def module(source, file):
    return tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ("mod", "lib"))


def without_tests(file):
    return re.sub(r"//.*", "", re.split(r"#\[cfg\(.*test.*\n(?:#.*\n)*mod \w+ \{", file.read_text())[0])


def paths(text):
    """Each path from `crate` or `super`, with its braces multiplied out."""
    while (flat := re.sub(r"([\w:]+::)\{([^{}]*)\}", lambda use: ",".join(use[1] + name.strip() for name in use[2].split(",")), text)) != text:
        text = flat
    return [path.split("::") for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", text)]


@pytest.mark.parametrize(("source", "user_and_used"), [(ENGINE, ("port", "proto")), (C_LAYER, ("mad", "boundary"))])
def test_no_modules_import_each_other_in_a_circle(source, user_and_used):
    """Among the children of each module. A child may use what its parent defines."""
    files = {module(source, file): file for file in source.glob("**/*.rs") if "sim" not in file.parts and file.stem != "tests"}
    needs = defaultdict(set)
    for user, file in files.items():
        for path in paths(without_tests(file)):
            ups = path.count("super")
            used = (*user[:-ups], *path[ups:]) if ups else tuple(path[1:])
            depth = next((at + 1 for at, (ours, theirs) in enumerate(zip(user, used, strict=False)) if ours != theirs), 0)
            if depth and used[:depth] in files:
                needs["::".join(user[:depth])].add("::".join(used[:depth]))
    assert user_and_used[1] in needs[user_and_used[0]]
    graphlib.TopologicalSorter(needs).prepare()


@pytest.mark.parametrize("source", [ENGINE, C_LAYER])
def test_each_top_module_uses_only_those_above_it_in_lib_rs(source):
    order = re.findall(r"^(?:pub )?mod (\w+);", (source / "lib.rs").read_text(), re.M)
    assert order
    for file in source.glob("**/*.rs"):
        for user in set(module(source, file)[:1]) & set(order):
            used = {path[1] for path in paths(without_tests(file)) if path[0] == "crate"}
            assert used <= set(order[: order.index(user) + 1]), file
