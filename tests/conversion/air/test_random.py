"""One program gives one answer: that of its model, on every target and by every lowering."""

import pytest

from tests.conversion.air.random_programs import RandomProgram
from tests.support import IS_LONG

LANES = [0, 1, 32, 64, 0, 4]


@pytest.mark.parametrize("seed", range(18 if IS_LONG else 8))
def test_a_random_program_matches_its_model(check, seed):
    lanes = LANES[seed % len(LANES)]
    made = RandomProgram(seed, lanes, channels=seed % 4 == 3 or seed % 12 == 4)
    paths = ["air-to-rocdl"] if lanes else ["air-to-rocdl", "air-to-async"]
    body, top = "\n".join(made.mlir), "\n".join(made.top)
    check(body, {"out": made.expected()}, top, lanes or 64, paths=paths, **made.arguments())
