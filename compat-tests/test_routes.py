"""Directed routes as people write and paste them, on both libraries."""

import itertools
import random

from beds.libraries import OURS, program

BEFORE = [
    "", " ", "\t", "[", "(", "{", "<", '"', "'", "`", "\ufeff", "-D ", "path=", "route1=", "DR:", "mlx5_0: ", "port 1: ", "3: ",
    "Initial path: ", "DR path slid 0; dlid 0; ", "slid 65535; dlid 65535; ", "Lid 5 DR path slid 7; dlid 65535; ",
    "ibwarn: [412] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; ",
    "2026-03-01 00:15:02 n07 ibwarn: [9] dport (DR path slid 0; dlid 0; ",
]
AFTER = [
    "", " ", "\n", "\r\n", ",", ";", ".", ":", ")", "]", "}", '"', "'", "\u00a0", " Attr 0x11:0", ") Attr 0x15:2", " port 7",
    " # leaf 7", " #7", " (2)", " (0x0002c90300001234)", " 0x0002c90300001234", " -> sw-07", " 1234",
]
COMMAS = [",", ", ", " ,", " , ", ",\t", ",\n", ",+", ",0", ";,", " (leaf),"]
NOT_COMMAS = [".", " ", ";", ":", "-", "/", "|", "->", "][", "; ", "\t", "\uff0c", ",,", '","', ",0x", ",-", ",#"]
ROUTES = [[0], [0, 1], [0, 1, 3], [0, 17, 255, 40], [0, *range(11, 74)]]


def read(library, texts):
    output = library.run(program("routes.c"), input="".join(text + "\0" for text in texts)).stdout
    return [[int(port) for port in line.split()] for line in output.splitlines()]


def spellings(routes, separators):
    """Each text with the route that it means."""
    for route, before, separator, after in itertools.product(routes, BEFORE, separators, AFTER):
        yield before + separator.join(map(str, route)) + after, route


def test_a_route_that_the_c_library_understands_is_accepted(reference):
    cases = [*spellings(ROUTES, COMMAS), (",1,3", [0, 1, 3]), ("[,1,3]", [0, 1, 3]), ("0x0,1,3", [0, 1, 3]), ("1,3", [1, 3])]
    texts = [text for text, _ in cases]
    theirs, ours = read(reference, texts), read(OURS, texts)
    # Entry 0 is no hop. The C library puts there whatever number the line begins with.
    assert [text for (text, meant), route in zip(cases, theirs, strict=True) if route[1:] != meant[1:]] == []
    assert [(text, route) for (text, meant), route in zip(cases, ours, strict=True) if route[1:] != meant[1:] or not route][:9] == []


def test_a_route_that_the_c_library_misreads_is_refused(reference):
    cases = [*spellings(ROUTES[2:4], NOT_COMMAS), ("0,257", [0, 257]), ("0,1 3", [0, 1, 3]), ("0,1.3,4", [0, 1, 3, 4]), ("0,1a", [0, 26])]
    cases += [("0,1,3 Return path: 0,4,5", [0, 1, 3]), ("0,1,3, timed out", [0, 1, 3]), ("leaf7", None), ("0x0002c90300001234", None)]
    texts = [text for text, _ in cases]
    assert all(route != meant for (_, meant), route in zip(cases, read(reference, texts), strict=True))
    assert [(text, route) for text, route in zip(texts, read(OURS, texts), strict=True) if route][:9] == []


def test_any_text_that_is_accepted_leads_where_it_leads_on_the_c_library(reference):
    pick = random.Random(11)
    pieces = ["0", "1", "3", "12", "255", "256", ",", ",", ",", " ", "+", "-", ".", ";", "(", "]", "x", "port"]
    texts = ["".join(pick.choices(pieces, k=pick.randint(1, 8))) for _ in range(30000)]
    # The C library takes white space after the last comma for one more hop, to port 0.
    texts = [text.rstrip(" ") for text in texts]
    accepted = [(text, ours, theirs) for text, ours, theirs in zip(texts, read(OURS, texts), read(reference, texts), strict=True) if ours]
    assert len(accepted) > 3000
    assert [case for case in accepted if case[1][1:] != case[2][1:]][:9] == []
