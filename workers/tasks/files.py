"""The collector: first the files that turns made and never stored, then bytes that nothing uses."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef
from django.db.models.functions import Now

from storage import blobs, files
from tenants.scope import all_tenants
from turnkeep.agents.errors import Unavailable
from workers.celery import sweep
from workers.models.turns import ENDED, Turn

logger = logging.getLogger(__name__)

BATCH = 1_000


@sweep
def collect_files() -> None:
    try:
        collect(grace=timedelta(seconds=settings.FILE_GRACE_SECONDS))
    except Unavailable as error:
        logger.warning("Unused bytes must wait for the next sweep. %s", error)


def collect(*, grace: timedelta) -> None:
    with all_tenants(reason="the collector finds the drafts of turns that have ended"):
        may_commit = Turn.objects.filter(id=OuterRef("turn_id")).exclude(stage__in=ENDED)
        abandoned = files.drafts().exclude(Exists(may_commit))
        due = abandoned.filter(created_at__lte=Now() - grace).values("id")[:BATCH]
        # They have had their grace period, so their bytes do not get a second one.
        files.discard_drafts(files.drafts().filter(id__in=due), at_once=True)
    blobs.collect_bytes(grace=grace)
