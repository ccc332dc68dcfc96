#!/usr/bin/env python3
"""Finds the fabric's nodes and prints every port's traffic counters, with ctypes alone."""

import argparse
import ctypes
import errno
import itertools
import os
import signal
import sys
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_size_t, c_uint, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

SMP_CLASS, PERFORMANCE_CLASS = 0x81, 0x04
NODE_INFO, PORT_INFO, PORT_COUNTERS_EXTENDED = 0x11, 0x15, 0x1D
SWITCH, LINK_DOWN, MAX_HOPS = 2, 1, 63


class Route(ctypes.Structure):  # This mirrors ib_dr_path_t.
    _fields_ = (("hops", c_int), ("ports", c_uint8 * 64), ("source_lid", c_uint16), ("destination_lid", c_uint16))


class Address(ctypes.Structure):  # This mirrors ib_portid_t.
    _fields_ = (
        ("lid", c_int), ("route", Route), ("has_grh", c_int), ("gid", c_uint8 * 16),
        ("qp", c_uint32), ("q_key", c_uint32), ("sl", c_uint8), ("p_key_index", c_uint),
    )


class Half(ctypes.Structure):  # This mirrors ibmad_ports_item_t.
    _fields_ = (("port", c_void_p), ("device", c_char * 20))


class Reply(ctypes.Structure):  # This mirrors the first members of struct madx_reply.
    _fields_ = (("tag", c_uint64), ("error", c_int), ("status", c_uint32), ("data", c_void_p), ("size", c_size_t))


mad = ctypes.CDLL("libibmad.so.5", use_errno=True)
if not hasattr(mad, "madx_field_at"):
    sys.exit("the loader found a libibmad without the field calls: name the right one's folder in LD_LIBRARY_PATH")
PROTOTYPES: dict[str, list[Any]] = {  # Each list has the type of the result, and then those of the arguments.
    "mad_rpc_open_port2": [POINTER(Half * 2), c_char_p, c_int, POINTER(c_int), c_int, c_uint],
    "mad_field_name": [c_char_p, c_int],
    "madx_field_at": [c_int, c_int, c_uint, c_uint],
    "madx_field_get": [c_int, c_void_p, c_size_t, c_int, POINTER(c_uint64)],
    "madx_queue_open": [c_void_p, c_void_p],
    "madx_queue_smp": [c_int, c_void_p, POINTER(Address), c_uint, c_uint, c_uint64],
    "madx_queue_pma": [c_int, c_void_p, POINTER(Address), c_int, c_uint, c_uint64],
    "madx_queue_next": [POINTER(Reply), c_void_p, c_int],
    "madx_reply_free": [None, POINTER(Reply)],
}
for name, (result, *arguments) in PROTOTYPES.items():
    getattr(mad, name).restype, getattr(mad, name).argtypes = result, arguments


def require(has_succeeded: object, action: str) -> None:
    if not has_succeeded:
        sys.exit(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def decode(reply: Reply, mgmt_class: int, attribute: int) -> dict[str, int]:
    """Each field of up to 64 bits, by its label. After an error there are none."""
    fields = itertools.takewhile(lambda field: field >= 0, (mad.madx_field_at(mgmt_class, attribute, i) for i in itertools.count()))
    value = c_uint64()
    return {
        mad.mad_field_name(field).decode(): value.value
        for field in fields
        if mad.madx_field_get(reply.data, reply.size, field, byref(value)) == 0
    }


def replies(queue: int) -> Iterator[Reply]:
    """Until the queue is empty. The waits are short, so that Python can act on Ctrl-C."""
    while (reply := mad.madx_queue_next(queue, 200)) or ctypes.get_errno() == errno.EAGAIN:
        if reply:
            yield reply.contents
            mad.madx_reply_free(reply)
    require(ctypes.get_errno() == errno.ENOENT, "wait for a reply")


def discover(queue: int) -> dict[tuple[int, int], int]:
    """The LID of each port, by node GUID and port number."""
    asked: list[tuple[int, tuple[int, ...], int, dict[str, int]]] = []  # A tag is an index into this list.
    seen: set[int] = set()
    lids: dict[tuple[int, int], int] = {}

    def ask(attribute: int, route: tuple[int, ...], port: int, node: dict[str, int]) -> None:
        if len(route) <= MAX_HOPS:
            to = Address(route=Route(len(route), (0, *route)))
            require(mad.madx_queue_smp(queue, to, attribute, port, len(asked)) == 0, "submit an SMP")
            asked.append((attribute, route, port, node))

    ask(NODE_INFO, (), 0, {})
    for reply in replies(queue):
        attribute, route, port, node = asked[reply.tag]
        info = decode(reply, SMP_CLASS, attribute)
        if info and attribute == NODE_INFO and info["PortGuid"] not in seen:
            seen.add(info["PortGuid"])
            for number in range(info["NumPorts"] + 1) if info["NodeType"] == SWITCH else [info["LocalPort"]]:
                ask(PORT_INFO, route, number, info)
        elif info and attribute == PORT_INFO:
            is_switch = node["NodeType"] == SWITCH
            if not is_switch or port == 0:  # A switch has its LID in port 0.
                lids |= {(node["Guid"], number): info["Lid"] for number in (range(1, node["NumPorts"] + 1) if is_switch else [port])}
            if port and info["LinkState"] > LINK_DOWN and (is_switch or not route):
                ask(NODE_INFO, (*route, port), 0, {})
    return lids


def main() -> None:
    # End quietly in a pipe whose reader has left, as C programs do.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-C", dest="device", type=os.fsencode)
    parser.add_argument("-P", dest="port", type=int, default=0)
    options = parser.parse_args()
    pair = mad.mad_rpc_open_port2(options.device, options.port, (c_int * 2)(SMP_CLASS, PERFORMANCE_CLASS), 2, 1)
    require(pair, "open the port")
    smp_queue, pma_queue = (mad.madx_queue_open(half.port) for half in pair.contents)
    ports = [(guid, port, lid) for (guid, port), lid in discover(smp_queue).items() if lid]
    for tag, (_, port, lid) in enumerate(ports):
        require(mad.madx_queue_pma(pma_queue, Address(lid=lid), port, PORT_COUNTERS_EXTENDED, tag) == 0, "submit a query")
    for reply in replies(pma_queue):
        guid, port, lid = ports[reply.tag]
        counters = decode(reply, PERFORMANCE_CLASS, PORT_COUNTERS_EXTENDED)
        # A node need not have the later counters of PortCountersExtended, so only the first are shown.
        shown = [f"{label}={value}" for label, value in counters.items() if label.endswith(("Data", "Pkts"))]
        print(f"guid={guid:#018x} lid={lid} port={port}", *shown or [f"error={errno.errorcode[reply.error]}"])


if __name__ == "__main__":
    main()
