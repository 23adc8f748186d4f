from turnkeep.agents.feature import Feature
from turnkeep.agents.journal import Journal
from workers.claims import Claim


def dataset_features(claim: Claim, journal: Journal) -> list[Feature]:
    return []
