from storage.search import Owner
from workers.celery import app, nudge, sweep
from workers.embedders import backlog


@app.task
def embed_corpus(tenant_id: int, visitor_id: int | None, agent_id: int | None, name: str) -> None:
    if backlog.embed_corpus(tenant_id, Owner(visitor_id, agent_id), name):
        nudge(embed_corpus, tenant_id, visitor_id, agent_id, name)


@app.task
def embed_tenant(tenant_id: int) -> None:
    if backlog.embed_tenant(tenant_id):
        nudge(embed_tenant, tenant_id)


@sweep
def find_unembedded() -> None:
    for tenant_id in backlog.tenants_to_embed():
        nudge(embed_tenant, tenant_id)
