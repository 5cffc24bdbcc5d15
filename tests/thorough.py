"""Leaves a test's slow further inputs to `pytest -m thorough`."""

import pytest


def mostly_thorough(cases, *usual):
    return [pytest.param(each, marks=[pytest.mark.thorough] * (each not in usual)) for each in cases]
