from functools import partial

import pytest

from tests.conversion.air.programs import check_on


# For gfx942 the emulator loses what an atomic returns, and gets some 16-bit code wrong.
@pytest.fixture(params=["cpu", "gfx1100", "cuda", "hip"])
def where(request):
    return request.param


@pytest.fixture
def check(where):
    return partial(check_on, where)
