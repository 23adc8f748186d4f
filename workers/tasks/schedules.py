from django.utils import timezone

from workers.celery import app
from workers.schedules import fire_due_schedules

TICK_SECONDS = 2


@app.task
def fire_schedules() -> None:
    fire_due_schedules(timezone.now())


app.add_periodic_task(TICK_SECONDS, fire_schedules.s(), name=fire_schedules.name, expires=10)
