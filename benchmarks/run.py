"""Time linkfit on simulated data, beside whichever peers are installed. See README.md here."""

import argparse
import json
import os
import platform
import sys
from pathlib import Path

from suite import show
from suite.cases import CASES, GROUPS
from suite.contest import contest, is_ours

PEERS = sorted({peer for case in CASES.values() for peer in case.peers.split()})


def arguments():
    listing = "\n".join(f"{group}: {' '.join(cases)}" for group, cases in GROUPS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing)
    add = parser.add_argument
    add("names", nargs="*", metavar="GROUP or NAME", help="default: everything")
    add("--seed", type=int, default=0, help="seeds other than 0 also change the shapes")
    add("--scale", type=float, default=1.0, help="multiply the rows by this")
    add("--only", nargs="+", choices=PEERS, default=PEERS, metavar="PEER", help=" ".join(PEERS))
    add("--no-peers", action="store_const", const=[], dest="only", help="time linkfit alone")
    add("--cap", type=float, default=10, help="stop a peer after this many seconds (10)")
    add("--out", type=Path, help="write the results to this JSON file")
    add("--results", type=Path, help="run nothing, and show the results in this file")
    add("--chart", type=Path, help="draw the race's speed-ups to this image file")
    args = parser.parse_args()
    if unknown := set(args.names) - {*GROUPS, *CASES}:
        parser.error(f"no group or case named {', '.join(sorted(unknown))}. There are:\n{listing}")
    return args


def chosen(names):
    """The named cases and groups, with the cases that they are shown relative to."""
    wanted = {case for name in names or GROUPS for case in GROUPS.get(name, [name])}
    wanted |= {CASES[name].base for name in wanted}
    return [name for name in CASES if name in wanted]


def measure(args):
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    record = {"machine": machine, "seed": args.seed, "scale": args.scale, "cases": {}}
    for name in chosen(args.names):
        print(f"timing {name}", file=sys.stderr, flush=True)
        peers = [peer for peer in CASES[name].peers.split() if peer in args.only]
        record["cases"][name] = contest(name, peers, args.seed, args.scale, args.cap)
        if args.out:  # after every case, so that an interrupted run keeps what it has
            args.out.write_text(json.dumps(record, indent=1) + "\n")
    return record


def main():
    args = arguments()
    record = json.loads(args.results.read_text()) if args.results else measure(args)
    results = record["cases"]
    print("{machine}; seed {seed}, scale {scale:g}".format(**record))
    for block in show.tables(results):
        print("\n" + block)
    if args.chart:
        show.chart(results, args.chart)
    outcomes = [item for result in results.values() for item in result["contenders"].items()]
    return int(any(is_ours(who) and not show.counts(outcome) for who, outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
