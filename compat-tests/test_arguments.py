"""Every function, with each pointer null in turn and each id out of range."""

import errno
import re

from beds.libraries import OURS, WORK, exported, fake_umad, program

PRELUDE = """
#include "check.h"
#include "fake_umad.h"
static void answer(const struct fake_packet *sent) { fake_answer(sent, 0, 0); }
static int classes[] = { 0x01, 0x81, 0x03, 0x04, 0x05, 0x21, 0x32 };
#define TRY(name, call) errno = 0; result = (long)(call); printf("\\n@ %s %ld %d\\n", name, result, errno)
int main(void) {
long result;
struct ibmad_port *port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes));
struct madx_queue *queue = madx_queue_open(port);
struct madx_server *server = madx_server_open(port, 0x33, 0, &(struct madx_route){ 1, 0 }, 1);
fake.fabric = answer;
madrpc_set_timeout(1);
"""
VALID = {
    "struct ibmad_port *": "port",
    "struct madx_queue *": "queue",
    "struct madx_server *": "server",
    "struct madx_route *": "&(struct madx_route){ 1, 0 }",
    "ib_portid_t *": "LID(9)",
    "ib_rpc_t *": "&(ib_rpc_t){ .mgtclass = 4, .method = 1, .dataoffs = 64, .datasz = 8 }",
    "ib_vendor_call_t *": "&(ib_vendor_call_t){ .method = 1, .mgmt_class = 0x32 }",
    "char *": 'strcpy(guarded(512), "1")',
    "FILE *": "stdout",
}
#: Only a null one can be made up.
OWNED = {"mad_free", "madx_reply_free", "madx_answer", "madx_drop", "madx_set_log", "madrpc_save_mad"}
IDS = {"field", "start", "end", "mgmt", "cls", "mgmt_class", "agent", "option", "index", "num_classes", "port_id"}
OUT_OF_RANGE = ["-1", "0x10001", "INT32_MAX", "INT32_MIN"]

#: The pointers that may be null, as each function's comment says.
OPTIONAL = re.compile(
    r".*:(rmpp|rstatus|method_mask|dev_name|payload|rcvdata|drpath|routepath|msg|name)|ib_resolve_(guid|gid|portid_str).*:(sm_id|guid)"
    r"|ib_resolve_self.*:(portid|portnum|gid)|ib_resolve_portid_str_via:srcport|madx_(sa_table|queue_sa):sa|mad_get_(timeout|retries):.*|mad_receive.*:umad"
    r"|(smp_|cc_|sa_|mad_?rpc_rmpp|ib_vendor|mad_send|mad_encode:|mad_build).*(buf|data)|p(erf|ort)_.*_via:srcport"
    r"|madx_link_rate:(port0|mlnx)_info"
    # Not pointers, but any value is valid.
    r"|madx_field_at:index|madx_status_text:.*"
)


def functions():
    headers = "".join(path.read_text() for path in (OURS.include / "infiniband").glob("*.h"))
    for result, name, parameters in re.findall(r"^(?:__attribute__\(\(deprecated\)\) |static inline )?(\w[\w ]*[ *])(\w+)\(([^;{]*)\)(?:;|\n\{)", headers, re.M):
        parameters = [re.sub(r"(\w+)\[.*", r"*\1", " ".join(one.split())).replace("const ", "") for one in parameters.split(",")]
        parameters = [re.fullmatch(r"(.*?) ?(\w+)", one.replace("ibmad_gid_t ", "uint8_t *").replace("void **", "void *")) for one in parameters if one != "void"]
        if name in exported(OURS):
            yield result.strip(), name, [match.groups() for match in parameters]


def calls():
    """A label, the result's type, and the call."""
    for result, name, parameters in functions():
        if name in OWNED or "close" in name:
            yield f"{name}:all", "void", f"{name}({', '.join('0' for _ in parameters)}), 0"
            continue
        valid = [VALID.get(kind, "guarded(512)") if "*" in kind else "1" for kind, _ in parameters]
        valid = [{"bufsz": "512", "end": "3"}.get(label, value) for value, (_, label) in zip(valid, parameters)]
        for at, (kind, label) in enumerate(parameters):
            for bad in ["NULL"] if "*" in kind else OUT_OF_RANGE if label in IDS or kind == "enum MAD_DEST" else []:
                call = f"{name}({', '.join([*valid[:at], bad, *valid[at + 1:]])})"
                if name != "madrpc_init":
                    yield f"{name}:{label}", result, f"{call}, 0" if result == "void" else call


def outcomes(name, setup, tried):
    source = WORK / f"{name}.c"
    source.write_text(PRELUDE + setup + "".join(f'TRY("{label}", ({call}));\n' for label, _, call in tried) + "return !queue || !server; }")
    lines = re.findall(r"^@ \S+ (\S+) (\d+)$", OURS.run(program(source, fake_umad()), preload=[fake_umad()]).stdout, re.M)
    return [(label, kind, int(result), int(cause)) for (label, kind, _), (result, cause) in zip(tried, lines, strict=True)]


def is_refused(label, kind, result, cause):
    is_empty_text = label.startswith(("portid2str", "mad_field_name"))
    return cause == errno.EINVAL and (is_empty_text or result == (-1 if kind == "int" else 0))


def test_null_pointers_and_wild_ids_fail_with_einval():
    assert {name for _, name, _ in functions()} == exported(OURS).keys() - {"ibdebug"}
    found = outcomes("arguments", "madrpc_init(NULL, 0, classes, COUNT(classes));\n", list(calls()))
    required = [outcome for outcome in found if not OPTIONAL.fullmatch(outcome[0]) and not outcome[0].endswith(":all")]
    assert len(required) > 400
    assert [outcome for outcome in required if not is_refused(*outcome)] == []


def test_deprecated_calls_before_madrpc_init_fail_with_einval():
    header = (OURS.include / "infiniband/mad.h").read_text()
    shims = set(re.findall(r"on the global port\.(?:(?!\*/).)*\*/\n__attribute__\(\(deprecated\)\)\s[\w *]+?(\w+)\(", header, re.S))
    tried = [
        (name, result, f"{name}({', '.join(VALID.get(kind, 'guarded(512)') if '*' in kind else '2' for kind, _ in parameters)})")
        for result, name, parameters in functions() if name in shims and not name.endswith("_via")
    ]
    assert len(tried) > 20
    assert [outcome for outcome in outcomes("too_early", "", tried) if not is_refused(*outcome)] == []
