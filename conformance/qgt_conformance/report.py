"""What the suite found, as values, text and JUnit XML."""

import re
from collections.abc import Sequence
from typing import Any, Literal
from xml.etree import ElementTree

import attrs

Status = Literal["pass", "fail", "unsupported"]
STATUSES: tuple[Status, ...] = ("pass", "fail", "unsupported")

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@attrs.frozen
class Result:
    """One check's outcome. `message` says what was wrong, or which declaration excuses it."""

    check: str
    status: Status
    message: str
    seconds: float


@attrs.frozen(repr=False)
class Report:
    """The outcome of the checks of one backend or component.

    It is true if nothing failed, so a test can be `assert check_backend(...)`.

    Attributes:
        subject: What was checked, such as "backend:native" or "scorer:dot".
        results: The name, the status and the message of each check.
    """

    subject: str
    results: tuple[Result, ...]

    @property
    def failures(self) -> dict[str, str]:
        """The message of each check that failed."""
        return {r.check: r.message for r in self.results if r.status == "fail"}

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        totals = ", ".join(f"{self.count(status)} {status}" for status in STATUSES)
        failures = [f"  {check}: {message}" for check, message in self.failures.items()]
        return "\n".join([f"{self.subject}: {totals}", *failures])

    def count(self, status: Status) -> int:
        """Return how many checks ended with a `status`, such as "pass" or "fail"."""
        return sum(result.status == status for result in self.results)

    def as_dict(self) -> dict[str, Any]:
        """Return the subject, whether it passed, and each result."""
        results = [attrs.asdict(result) for result in self.results]
        return {"subject": self.subject, "passed": self.passed, "results": results}


def junit(reports: Sequence[Report]) -> bytes:
    """Return JUnit XML with a test suite for each report. Unsupported checks count as skipped."""

    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        texts = {key: _NOT_IN_XML.sub("\ufffd", str(value)) for key, value in values.items()}
        return ElementTree.SubElement(parent, tag, texts)

    root = ElementTree.Element("testsuites")
    for report in reports:
        suite = add(
            root,
            "testsuite",
            name=report.subject,
            tests=len(report.results),
            failures=report.count("fail"),
            errors=0,
            skipped=report.count("unsupported"),
            time=round(sum(result.seconds for result in report.results), 3),
        )
        for result in report.results:
            case = add(
                suite, "testcase", classname=report.subject, name=result.check, time=result.seconds
            )
            if result.status != "pass":
                tag = "failure" if result.status == "fail" else "skipped"
                add(case, tag, message=result.message)
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml
