#!/usr/bin/env python3
"""Print an hwloc XML topology, for HWLOC_XMLFILE or `ddp-doctor plan --topology`.

Two CPUs as two NUMA nodes, with the GPUs crossed over:

    make_topology.py --node 0 --node 1 --gpu 0000:10:00.0=1 --gpu 0000:20:00.0=0
"""

import argparse
import re
import sys
import xml.etree.ElementTree as ET
from collections.abc import Iterable
from dataclasses import dataclass

NODE_BYTES = 1 << 30
# The PCI class and vendor of each kind of device, and hwloc's type for its OS device.
KINDS = {
    "gpu": ("0302 [10de:20b0]", None),
    "nic": ("0207 [15b3:101b]", "3"),
    "ethernet": ("0200 [8086:1521]", "2"),
}


@dataclass
class Device:
    address: str
    node: int
    name: str


def cpu_list(text: str) -> list[int]:
    cpus: set[int] = set()
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return sorted(cpus)


def device(text: str) -> Device:
    """Read ADDRESS=NODE[,NAME]. hwloc takes only four digits of a PCI domain."""
    pattern = r"(?:0000)?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])=(\d+)(?:,(.+))?"
    match = re.fullmatch(pattern, text, re.IGNORECASE)
    if not match:
        raise argparse.ArgumentTypeError(f"{text} is not like 0000:3b:00.0=1")
    return Device(match[1].lower(), int(match[2]), match[3] or "")


def mask(members: Iterable[int]) -> str:
    bits = sum(1 << member for member in members)
    shifts = reversed(range(0, max(bits.bit_length(), 1), 32))
    return ",".join(f"0x{bits >> shift & 0xFFFFFFFF:08x}" for shift in shifts)


def add_object(
    parent: ET.Element, kind: str, index: int, cpus: list[int], nodes: list[int]
) -> ET.Element:
    element = ET.SubElement(parent, "object", type=kind, os_index=str(index))
    for name, members in (("cpuset", cpus), ("nodeset", nodes)):
        element.set(name, mask(members))
        element.set(f"complete_{name}", mask(members))
    return element


def add_device(package: ET.Element, kind: str, number: int, spec: Device) -> None:
    identity, os_type = KINDS[kind]
    pci = ET.SubElement(package, "object", type="PCIDev", pci_busid=spec.address)
    pci.set("pci_type", f"{identity} [0000:0000] 00")
    if os_type:
        name = spec.name or f"{'mlx5_' if kind == 'nic' else 'eth'}{number}"
        ET.SubElement(pci, "object", type="OSDev", name=name, osdev_type=os_type)


def build(args: argparse.Namespace) -> ET.Element:
    topology = ET.Element("topology", version="2.0")
    all_cpus = [cpu for cpus in args.node for cpu in cpus]
    all_nodes = list(range(len(args.node)))
    machine = add_object(topology, "Machine", 0, all_cpus, all_nodes)
    machine.set("allowed_cpuset", mask(all_cpus))
    machine.set("allowed_nodeset", mask(set(all_nodes) - set(args.forbid)))

    # hwloc wants siblings in the order of their first CPUs, and those with none last.
    packages = {}
    for node in sorted(all_nodes, key=lambda n: min(args.node[n], default=sys.maxsize)):
        cpus = args.node[node]
        packages[node] = add_object(machine, "Package", node, cpus, [node])
        memory = add_object(packages[node], "NUMANode", node, cpus, [node])
        memory.set("local_memory", str(0 if node in args.no_memory else NODE_BYTES))
        for start in range(0, len(cpus), args.threads):
            threads = cpus[start : start + args.threads]
            core = add_object(packages[node], "Core", threads[0], threads, [node])
            for cpu in threads:
                add_object(core, "PU", cpu, [cpu], [node])

    for kind in KINDS:
        for number, spec in enumerate(getattr(args, kind)):
            add_device(packages[spec.node], kind, number, spec)
    return topology


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    repeated = (
        ("--node", cpu_list, "CPUS", "the next NUMA node's CPUs: 0-3,8, or '' for none"),
        ("--gpu", device, "PCI=NODE", "an NVIDIA GPU"),
        ("--nic", device, "PCI=NODE[,NAME]", "an RDMA adapter, by default mlx5_N"),
        ("--ethernet", device, "PCI=NODE[,NAME]", "an Ethernet port, by default ethN"),
        ("--no-memory", int, "NODE", "a node without memory"),
        ("--forbid", int, "NODE", "a node whose memory the cgroup forbids"),
    )
    for flag, parse, value, text in repeated:
        parser.add_argument(flag, type=parse, metavar=value, help=text, action="append", default=[])
    parser.add_argument("--threads", type=int, default=1, help="successive CPUs in a core")
    args = parser.parse_args()

    cpus = [cpu for node in args.node for cpu in node]
    if not cpus or len(cpus) != len(set(cpus)):
        parser.error("--node must give at least one CPU, and none twice")
    if args.threads < 1:
        parser.error("--threads must be at least 1")
    for spec in args.gpu + args.nic + args.ethernet:
        if spec.node >= len(args.node):
            parser.error(f"{spec.address} is on node {spec.node}, which no --node describes")
    return args


def main() -> None:
    topology = build(parse_arguments())
    ET.indent(topology)
    print('<?xml version="1.0" encoding="UTF-8"?>')
    print('<!DOCTYPE topology SYSTEM "hwloc2.dtd">')
    # hwloc's built-in parser does not take a space before the end of an empty element.
    print(ET.tostring(topology, encoding="unicode").replace(" />", "/>"))


if __name__ == "__main__":
    main()
