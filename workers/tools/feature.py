from collections.abc import Mapping

from turnkeep.agents.feature import Feature
from turnkeep.agents.journal import Journal
from workers.claims import Claim


def declared_tools(claim: Claim, env: Mapping[str, str], journal: Journal) -> Feature:
    return Feature()
