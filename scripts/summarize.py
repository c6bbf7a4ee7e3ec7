"""Adds up the JUnit reports of scripts/test.

usage: summarize.py FOLDER STEP=STATUS...
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def skip_reason(case: ElementTree.Element) -> str:
    reason = next(case.iter("skipped")).get("message", "")
    # ctest gives only an exit code, so take the cause from a last line like "skipped: CAUSE: ...".
    output = (case.findtext("system-out") or "").strip()
    if reason.startswith("SKIP_") and output:
        return output.splitlines()[-1].split(": ")[:2][-1]
    return reason


def main() -> None:
    total: Counter[str] = Counter()
    for word in sys.argv[2:]:
        step, status = word.split("=")
        reports = sorted(Path(sys.argv[1]).glob(f"{step}*.xml"))
        cases = [case for file in reports for case in ElementTree.parse(file).iter("testcase")]
        counts = Counter(map(outcome, cases))
        # A step with no report is one check, and so is a failure outside any test.
        if status != "0":
            counts["failed"] = max(counts["failed"], 1)
        elif not cases:
            counts["passed"] = 1
        total += counts
        reasons = Counter(skip_reason(case) for case in cases if outcome(case) == "skipped")
        skips = "".join(f"; skipped {count}: {reason}" for reason, count in reasons.items())
        verdict = f"{counts['failed']} FAILED, " if counts["failed"] else ""
        print(f"{step:9}{verdict}{counts['passed']} passed{skips}")
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    sys.exit(1 if total["failed"] else 0)


if __name__ == "__main__":
    main()
