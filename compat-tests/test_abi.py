"""The installed files offer the C library's binary and source interface."""

import re

import pytest

from beds.libraries import C_FLAGS, OURS, PREFIX, ROOT, exported, run

STRUCTS = {
    "ib_dr_path_t": "cnt p drslid drdlid",
    "ib_attr_t": "id mod",
    "ib_portid_t": "lid drpath grh_present gid qp qkey sl pkey_idx",
    "ib_rpc_t": (RPC := "mgtclass method attr rstatus dataoffs datasz mkey trid mask recsz timeout oui"),
    "ib_rpc_v1_t": f"{RPC} error",
    "ib_rpc_cc_t": f"{RPC} error cckey",
    "ib_rmpp_hdr_t": "type flags status d1.u d1.segnum d2.u d2.len d2.newwin",
    "struct ib_sa_call": "attrid mod mask method trid recsz rmpp",
    "struct ib_vendor_call": "method mgmt_class attrid mod oui timeout rmpp",
    "struct ib_bm_call": "method attrid mod timeout bkey",
    "struct ib_field": "bitoffs bitlen name def_dump_fn",
}
PAIRS = {"ibmad_ports_item_t": "port ca_name", "struct ibmad_ports_pair": "smi gsi"}
KIND = '_Generic((x), int: "int", unsigned: "unsigned", long: "long", unsigned long: "ulong", unsigned long long: "ull", default: "other")'


def own_lines(library, *flags):
    """What the preprocessor makes of mad.h itself, without the headers that it includes."""
    text = run("cpp", f"-I{library.include}", *flags, "-include", "infiniband/mad.h", "/dev/null").stdout
    parts = re.split(r'^# \d+ "(.*)".*\n', text, flags=re.M)
    return "".join(body for file, body in zip(parts[1::2], parts[2::2]) if file.endswith("/mad.h"))


def prototypes(library, folder):
    run("cc", f"-I{library.include}", "-include", "infiniband/mad.h", "-aux-info", folder / "aux", "-fsyntax-only", "-xc", "/dev/null")
    found = re.findall(r"/mad\.h:\d+:NC \*/ extern (.*?(\w+)(?: \(.*\))?);", (folder / "aux").read_text())
    return {name: prototype for prototype, name in found}


def test_exports_and_versions_are_the_maps():
    nodes = re.findall(r"(\S+) \{\s*global:(.*?)(?:local:|\})", (ROOT / "libibmad.map").read_text(), re.S)
    mapped = {name: node for node, names in nodes for name in re.findall(r"(\w+);", names)}
    assert exported(OURS) == mapped
    assert sum(node.startswith("IBMAD_1.") for node in mapped.values()) == 175


def test_every_symbol_of_the_reference_has_its_version(reference):
    assert exported(reference).items() <= exported(OURS).items()


def test_the_soname_and_what_the_loader_must_do():
    dynamic = run("readelf", "-d", OURS.path).stdout
    assert "soname: [libibmad.so.5]" in dynamic and "[libibumad.so.3]" in dynamic and "NODELETE" in dynamic
    assert "SYMBOLIC" not in dynamic and "PATH" not in dynamic
    needed = set(re.findall(r"@(IBUMAD_\S+)", run("nm", "-D", "-u", OURS.path).stdout))
    assert needed <= {"IBUMAD_1.0"}, "one binary must run on libibumad 44"


def test_constants_sizes_and_offsets(reference, tmp_path):
    header = own_lines(reference)
    enums = re.findall(r"enum (\w+)\s*\{(.*?)\}", header, re.S)
    names = [item.split("=")[0].strip() for _, body in enums for item in body.split(",") if item.strip()]
    macros = re.findall(r"^#define ([A-Z]\w+) \S", own_lines(reference, "-dD"), re.M)
    structs = STRUCTS | (PAIRS if "ibmad_ports_pair" in header else {})
    values = [
        *names, *macros, *(f"sizeof(enum {tag})" for tag, _ in enums), *(f"sizeof({name})" for name in structs),
        "ALIGN(13, 8)", "IB_LID_VALID(0xbfff)", "IB_LID_VALID(0xc000)", "IB_MLID_VALID(0xfffe)", "IB_MLID_VALID(0xffff)",
        "ntohll(0x0102030405060708)", "htonll(1)", "mad_is_vendor_range1(0xf)", "mad_is_vendor_range2(0x50)", "sizeof(ibmad_gid_t)",
    ]
    members = [(name, member) for name, listed in structs.items() for member in listed.split()]
    assert len(names) > 800 and len(macros) > 30
    assert len(re.findall(r"struct[^;{(]*\{", header)) == len(structs), "a struct is not compared"

    lines = [f'printf("{value} %llx %s\\n", (long long)({value}), KIND({value}));' for value in values]
    for name, member in members:
        access = f"(({name} *)0)->{member}"
        lines.append(f'printf("{name}.{member} %zu %zu %s\\n", offsetof({name}, {member}), sizeof({access}), KIND({access}));')
    source = f"#include <infiniband/mad.h>\n#include <stddef.h>\n#define KIND(x) {KIND}\nint main(void) {{\n" + "\n".join(lines) + "}"

    def printed(library):
        run("cc", f"-I{library.include}", "-xc", "-", "-o", tmp_path / "values", input=source)
        return set(run(tmp_path / "values").stdout.splitlines())

    grown = {"IB_FIELD_LAST_"} if "ibmad_ports_pair" not in header else set()
    assert {line.split()[0] for line in printed(OURS) ^ printed(reference)} == grown


def test_the_references_prototypes_agree_with_ours(reference, tmp_path):
    theirs = prototypes(reference, tmp_path)
    assert len(theirs) > 130 and theirs.keys() <= prototypes(OURS, tmp_path).keys()
    source = "#include <infiniband/mad.h>\n" + "".join(f"{prototype};\n" for prototype in theirs.values())
    run("cc", *C_FLAGS, "-Wno-array-parameter", f"-I{OURS.include}", "-fsyntax-only", "-xc", "-", input=source)


def test_every_exported_function_is_declared_with_a_comment():
    headers = "".join(path.read_text() for path in (OURS.include / "infiniband").glob("*.h"))
    described = re.findall(r"\*/\n(?:__attribute__\(\(deprecated\)\)\s)?[\w *]+?(\w+)\(", headers)
    assert exported(OURS).keys() - described == {"ibdebug"}


@pytest.mark.parametrize("language", ["c89", "c99", "gnu17", "c++98", "c++20"])
def test_each_header_compiles_by_itself(language):
    for header in (OURS.include / "infiniband").glob("*.h"):
        # In strict C, GCC 14 accepts umad.h only after mad.h.
        source = "".join(f"#include <infiniband/{name}>\n" for name in (header.name, "mad.h", "umad.h", header.name))
        flags = [f"-std={language}", "-xc++" if "+" in language else "-xc", "-Dinline=__inline__"]
        assert run("cc", *C_FLAGS, *flags, f"-I{OURS.include}", "-fsyntax-only", "-", input=source).stderr == ""


def test_a_cxx_program_builds_with_pkg_config(tmp_path):
    search = {"PKG_CONFIG_PATH": str(PREFIX / "lib/pkgconfig"), "PATH": "/usr/bin"}
    flags = run("pkg-config", "--cflags", "--libs", "libibmad >= 5.5.65.0", env=search).stdout.split()
    source = '#include <infiniband/mad.h>\nint main() { IBWARN("%s", mad_field_name(IB_PORT_LID_F)); }'
    run("g++", *C_FLAGS, "-xc++", "-", "-o", tmp_path / "program", *flags, input=source)
    assert re.fullmatch(r"ibwarn: \[\d+\] main: Lid\n", OURS.run(tmp_path / "program").stderr)
