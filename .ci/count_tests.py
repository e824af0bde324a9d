"""Prints the passed, failed and skipped test cases of one `bazel test`, from its build events."""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

CMOCKA_CASE = re.compile(r"^\[ RUN +\] ", re.MULTILINE)
CMOCKA_PASS = re.compile(r"\[ +OK \] ")
CMOCKA_SKIPS = re.compile(r"^\[ +SKIPPED \] (?:.*: )?(\d+) test\(s\)", re.MULTILINE)
UNITTEST_CASES = re.compile(r"^Ran (\d+) tests? in ", re.MULTILINE)
UNITTEST_OTHERS = re.compile(r"[( ](failures|errors|skipped)=(\d+)[,)]")
PYTEST_SUMMARY = re.compile(r"^(?:\d+ \w+,? )+in [\d.]+s", re.MULTILINE)


def count_cases(log: str, succeeded: bool) -> Counter[str]:
    """A program that reports no cases is one case, and one that failed has at least one failure."""
    cases = len(CMOCKA_CASE.findall(log))
    passed = len(CMOCKA_PASS.findall(log))
    skipped = sum(map(int, CMOCKA_SKIPS.findall(log)))
    if ran := UNITTEST_CASES.search(log):
        others = {name: int(count) for name, count in UNITTEST_OTHERS.findall(log, ran.end())}
        cases += int(ran[1])
        passed += max(0, int(ran[1]) - sum(others.values()))
        skipped += others.get("skipped", 0)
    if summary := PYTEST_SUMMARY.search(log):
        found = Counter(
            {name: int(count) for count, name in re.findall(r"(\d+) (\w+)", summary[0])}
        )
        cases += sum(found[name] for name in ("passed", "failed", "skipped", "error", "errors"))
        passed += found["passed"]
        skipped += found["skipped"]
    if not cases:
        cases, passed = 1, int(succeeded)
    failed = max(cases - passed - skipped, int(not succeeded))
    return Counter(passed=passed, failed=failed, skipped=skipped)


def count_targets_not_run(events: list[Any]) -> Counter[str]:
    """A test that Bazel skips, or cannot build, reports no cases, so it counts as one."""
    tests = {
        event["id"]["targetConfigured"]["label"]
        for event in events
        if "testSize" in event.get("configured", {})
    }
    counts: Counter[str] = Counter()
    for event in events:
        is_test = event["id"].get("targetCompleted", {}).get("label") in tests
        if is_test and not event.get("completed", {}).get("success"):
            skipped = event.get("aborted", {}).get("reason") == "SKIPPED"
            counts["skipped" if skipped else "failed"] += 1
    return counts


def main() -> None:
    events = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    totals = count_targets_not_run(events)
    for event in events:
        if result := event.get("testResult"):
            log = "".join(
                Path(unquote(urlparse(output["uri"]).path)).read_text(errors="replace")
                for output in result.get("testActionOutput", [])
                if output["name"] == "test.log"
            )
            totals += count_cases(log, result.get("status") == "PASSED")
    print(totals["passed"], totals["failed"], totals["skipped"])


if __name__ == "__main__":
    main()
