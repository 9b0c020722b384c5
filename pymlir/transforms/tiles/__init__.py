"""The distribution of ops on whole tiles over the lanes of a wave and the waves of a team."""

from pymlir.transforms.tiles.distribution import distribute, plan
from pymlir.transforms.tiles.rules import Foreign, WorkItem, obstacle
from pymlir.transforms.tiles.team import Team

__all__ = ["Foreign", "Team", "WorkItem", "distribute", "obstacle", "plan"]
