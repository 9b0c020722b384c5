"""Hypothesis strategies for IR, drawn from the ODS declarations. Needs the `testing` extra."""

from pymlir.testing.builtins import affine_maps, attributes, locations, types
from pymlir.testing.checks import check_only_located_errors, check_round_trip
from pymlir.testing.modules import dialect_modules, generic_modules, mangled

__all__ = [
    "affine_maps",
    "attributes",
    "check_only_located_errors",
    "check_round_trip",
    "dialect_modules",
    "generic_modules",
    "locations",
    "mangled",
    "types",
]
