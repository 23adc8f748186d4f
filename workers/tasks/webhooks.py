from workers.celery import app, sweep
from workers.webhooks.outbox import SEND_TASK
from workers.webhooks.senders import start_senders, trim_log

TICK_SECONDS = 2


@app.task(name=SEND_TASK)
def send_webhooks(webhook_ids: list[int] | None = None) -> None:
    start_senders(webhook_ids)


app.add_periodic_task(TICK_SECONDS, send_webhooks.s(), name=SEND_TASK, expires=10)


@sweep
def trim_delivery_log() -> None:
    while trim_log():
        pass
