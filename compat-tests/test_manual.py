"""The installed manual pages."""

import re

from beds.libraries import OURS, PREFIX, ROOT, exported, run

MAN = PREFIX / "share/man"


def man(*arguments):
    return run("man", "--warnings", "-M", MAN, *arguments, env={"PATH": "/usr/bin", "MANWIDTH": "200", "LC_ALL": "C"})


def words(text):
    return " ".join(re.findall(r"\w+", text))


def test_man_finds_every_function_with_the_headers_text():
    headers = "".join(file.read_text() for file in (OURS.include / "infiniband").iterdir())
    described = {name: text for text, name in re.findall(r"^/\*\*\n(.*?)\*/\n(?:__attribute__\S+)?[^(]*?(\w+)\(", headers, re.S | re.M)}
    assert set(described) >= set(exported(OURS)) - {"ibdebug"}
    pages = dict(zip(described, man("-w", "3", *described).stdout.split(), strict=True))
    shown = {page: man("-l", page) for page in set(pages.values())}
    assert [done.stderr for done in shown.values() if done.stderr] == []
    for name, text in described.items():
        assert words(text) in words(shown[pages[name]].stdout), name


def test_the_overview_names_every_family_and_variable():
    overview = man("7", "libibmad")
    assert not overview.stderr
    assert set(re.findall(r"(libibmad-\w+)\(3\)", overview.stdout)) == {page.stem for page in MAN.glob("man3/libibmad-*")}
    read = {name for source in ROOT.glob("src/**/*.rs") for name in re.findall(r'\bc"(LIBIBMAD_\w+)"', source.read_text())}
    assert set(re.findall(r"LIBIBMAD_\w+", overview.stdout)) == read
