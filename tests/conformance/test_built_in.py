"""Everything that qgt registers passes its own suite. tox checks each backend by itself."""

import pytest

from qgt.registry import COMPONENT_SLOTS, installed
from qgt_conformance import check_backend, check_component

BUILT_IN = [entry for entry in installed() if entry.package == "qgt"]
COMPONENTS = [(entry.slot, entry.name) for entry in BUILT_IN if entry.slot in COMPONENT_SLOTS]


@pytest.mark.parametrize(("slot", "name"), COMPONENTS)
def test_component(slot, name):
    assert check_component(slot, name)


def test_native_is_excused_from_nothing():
    report = check_backend("native")
    assert report
    assert not report.count("unsupported")
