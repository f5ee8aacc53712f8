#!/usr/bin/env python3
"""Print an hwloc XML topology, for HWLOC_XMLFILE or `ddp-doctor plan --topology`.

Two CPUs as two NUMA nodes, with the GPUs crossed over:

    make_topology.py --node 0 --node 1 --gpu 0000:10:00.0=1 --gpu 0000:20:00.0=0

A PLACE is a NUMA node's number, then any names for the PCI bridges above the device, as in 0/a/b.
@FILE stands for the arguments in a file, where # starts a comment.
"""

import argparse
import re
import shlex
import sys
import xml.etree.ElementTree as ET
from collections.abc import Iterable
from dataclasses import dataclass

NODE_BYTES = 1 << 30
# The PCI class and vendor of each kind of device, and hwloc's type for its OS device.
KINDS = {
    "gpu": ("0302 [10de:20b0]", None),
    "amd": ("0380 [1002:7408]", None),
    "fabric": ("0200 [17db:0501]", "2"),
    "nic": ("0207 [15b3:101b]", "3"),
    "ethernet": ("0200 [8086:1521]", "2"),
    "vga": ("0300 [1a03:2000]", None),
    "nvswitch": ("0680 [10de:1ac2]", None),
}


@dataclass
class Device:
    address: str
    node: int
    bridges: list[str]
    name: str


def cpu_list(text: str) -> list[int]:
    cpus: set[int] = set()
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return sorted(cpus)


def numa_node(text: str) -> tuple[int | None, list[int]]:
    """Read [NUMBER=]CPUS."""
    number, _, cpus = text.rpartition("=")
    return int(number) if number else None, cpu_list(cpus)


def device(text: str) -> Device:
    """Read ADDRESS=PLACE[,NAME]. hwloc takes only four digits of a PCI domain."""
    pattern = r"(?:0000)?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])=(\d+[/\w]*)(?:,(.+))?"
    match = re.fullmatch(pattern, text, re.IGNORECASE)
    if not match:
        raise argparse.ArgumentTypeError(f"{text} is not like 0000:3b:00.0=1")
    node, *bridges = match[2].split("/")
    return Device(match[1].lower(), int(node), bridges, match[3] or "")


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


def find_or_add_bridge(parent: ET.Element, name: str, address: str) -> ET.Element:
    bridge = parent.find(f"object[@name='{name}']")
    if bridge is None:
        domain, bus, _ = address.split(":")
        bridge = ET.SubElement(parent, "object", type="Bridge", name=name, bridge_type="0-1")
        bridge.set("bridge_pci", f"{domain}:[{bus}-{bus}]")
        if parent.get("type") == "Bridge":
            bridge.set("bridge_type", "1-1")
            bridge.set("pci_busid", address)
            bridge.set("pci_type", "0604 [10b5:8725] [0000:0000] 00")
    return bridge


def add_device(parent: ET.Element, kind: str, number: int, spec: Device) -> None:
    identity, os_type = KINDS[kind]
    for bridge in spec.bridges:
        parent = find_or_add_bridge(parent, bridge, spec.address)
    pci = ET.SubElement(parent, "object", type="PCIDev", pci_busid=spec.address)
    pci.set("pci_type", f"{identity} [0000:0000] 00")
    pci.set("pci_link_speed", "0.25" if kind == "ethernet" else "31.5")
    if os_type:
        name = spec.name or f"{'mlx5_' if kind == 'nic' else 'eth'}{number}"
        ET.SubElement(pci, "object", type="OSDev", name=name, osdev_type=os_type)


def cores_of(cpus: list[int], threads: int, apart: bool) -> list[list[int]]:
    if apart:
        count = len(cpus) // threads
        return [cpus[core::count] for core in range(count)]
    return [cpus[start : start + threads] for start in range(0, len(cpus), threads)]


def build(args: argparse.Namespace) -> ET.Element:
    topology = ET.Element("topology", version="2.0")
    all_cpus = [cpu for cpus in args.node.values() for cpu in cpus]
    all_nodes = list(args.node)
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
        for threads in cores_of(cpus, args.threads, args.threads_apart):
            core = add_object(packages[node], "Core", threads[0], threads, [node])
            for cpu in threads:
                add_object(core, "PU", cpu, [cpu], [node])

    for kind in KINDS:
        for number, spec in enumerate(getattr(args, kind)):
            add_device(packages[spec.node], kind, number, spec)
    return topology


class Parser(argparse.ArgumentParser):
    def convert_arg_line_to_args(self, arg_line: str) -> list[str]:
        return shlex.split(arg_line, comments=True)


def parse_arguments() -> argparse.Namespace:
    parser = Parser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        fromfile_prefix_chars="@",
    )
    repeated = (
        ("--node", numa_node, "[NUMBER=]CPUS", "the next NUMA node's CPUs: 0-3,8, or '' for none"),
        ("--gpu", device, "PCI=PLACE", "an NVIDIA GPU"),
        ("--amd", device, "PCI=PLACE", "an AMD GPU"),
        ("--fabric", device, "PCI=PLACE,NAME", "a port of a fast Ethernet fabric"),
        ("--nic", device, "PCI=PLACE[,NAME]", "an RDMA adapter, by default mlx5_N"),
        ("--ethernet", device, "PCI=PLACE[,NAME]", "an Ethernet port, by default ethN"),
        ("--vga", device, "PCI=PLACE", "a management controller's display"),
        ("--nvswitch", device, "PCI=PLACE", "an NVSwitch"),
        ("--no-memory", int, "NODE", "a node without memory"),
        ("--forbid", int, "NODE", "a node whose memory the cgroup forbids"),
    )
    for flag, parse, value, text in repeated:
        parser.add_argument(flag, type=parse, metavar=value, help=text, action="append", default=[])
    parser.add_argument("--threads", type=int, default=1, help="successive CPUs in a core")
    parser.add_argument(
        "--threads-apart", action="store_true", help="number the first threads of all cores first"
    )
    args = parser.parse_args()
    args.node = {
        at if number is None else number: cpus for at, (number, cpus) in enumerate(args.node)
    }

    cpus = [cpu for node in args.node.values() for cpu in node]
    if not cpus or len(cpus) != len(set(cpus)):
        parser.error("--node must give at least one CPU, and none twice")
    if args.threads < 1:
        parser.error("--threads must be at least 1")
    for spec in (spec for kind in KINDS for spec in getattr(args, kind)):
        if spec.node not in args.node:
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
