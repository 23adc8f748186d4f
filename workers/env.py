"""Loads the tenant's env for a turn."""

from tenants.encryption import decrypt
from tenants.scope import tenant_scope
from tenants.sql import Statement
from turnkeep.agents.env import Env, Variables
from turnkeep.agents.journal import Journal

_VARIABLES = Statement(
    "SELECT name, value, secret FROM tenants_envvariable WHERE tenant_id = %(tenant)s ORDER BY name"
)


def turn_env(tenant_id: int, journal: Journal) -> Env:
    def encrypted() -> object:
        with tenant_scope(tenant_id):
            return _VARIABLES.all()

    def load() -> Variables:
        rows = journal.read("env", None, encrypted)  # So the journal holds no secret in the clear.
        return {name: (decrypt(value), secret) for name, value, secret in rows}

    return Env(load)
