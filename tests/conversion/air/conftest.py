from functools import partial

import pytest

from tests.conversion.air.programs import check_on


@pytest.fixture(params=["cpu", "gfx942", "cuda", "hip"])
def where(request):
    return request.param


@pytest.fixture
def check(where):
    return partial(check_on, where)
