"""python3 -m bench.costs: times many builds of the GEMMs, or fits the cost model to such times."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from .builds import GEMMS, all_variants, random_shapes
from .fit import Table, fit, report, summary
from .formulas import constants_of


def measure(options: argparse.Namespace) -> None:
    from .measure import Timer, worth_timing  # Only this needs PyTorch.

    timer, records = Timer(), []
    for name in options.kernel or GEMMS:
        shapes = random_shapes(name, options.seed, options.shapes)
        lists = worth_timing(name, shapes, all_variants(name))
        for shape, builds in zip(shapes, lists, strict=True):
            seconds = timer.time_shape(name, shape, builds)
            records.append({"kernel": name, "shape": shape, "seconds": seconds})
    options.times.write_text(json.dumps(records))
    print(report(records))


def refit(options: argparse.Namespace) -> None:
    sweeps = {path: json.loads(path.read_text()) for path in (options.times, *options.check)}
    names = {record["kernel"] for records in sweeps.values() for record in records}
    variants = {name: all_variants(name) for name in sorted(names)}
    tables = {
        path: [Table.of(name, variants[name], records) for name in {r["kernel"] for r in records}]
        for path, records in sweeps.items()
    }
    present = constants_of([variant for found in variants.values() for variant in found])
    fitted = fit(tables[options.times], present)
    for name, value in fitted.items():
        print(f"    .{name} = {value}, // Now {present[name]}.")
    for path, own in tables.items():
        print(f"{path}: the model's choice, to the best build")
        for label, constants in (("now:   ", present), ("fitted:", fitted)):
            shares = np.concatenate([table.shares_of_best(constants) for table in own])
            print(f"  {label} {summary(shares)}")


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m bench.costs", allow_abbrev=False)
    commands = parser.add_subparsers(required=True)
    timing = commands.add_parser("measure", help="time a random sweep on the GPU")
    timing.add_argument("times", type=Path, help="the JSON file to write")
    timing.add_argument("--seed", type=int, default=1)
    timing.add_argument("--shapes", type=int, default=100, help="for each kernel")
    timing.add_argument("--kernel", action="append", choices=GEMMS, help="all, by default")
    timing.set_defaults(run=measure)
    fitting = commands.add_parser("fit", help="print constants for lib/Hardware/Costs.c")
    fitting.add_argument("times", type=Path, help="the sweep to fit on")
    fitting.add_argument("check", type=Path, nargs="*", help="sweeps with other seeds")
    fitting.set_defaults(run=refit)
    options = parser.parse_args()
    try:
        options.run(options)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
