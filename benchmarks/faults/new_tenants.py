"""Makes many tenants for the price of starting one process."""

import json
import subprocess
import sys

import django

from turnkeep.embedded.supervisor import python_module


def new_tenants(stack, count: int) -> list[str]:
    """The API keys of the tenants `t0`, `t1` and so on."""
    return json.loads(subprocess.check_output(python_module(__name__, str(count)), env=stack.env))


def main() -> None:
    django.setup()
    from tenants.accounts import create_tenant, issue_key
    from tenants.scope import tenant_scope

    keys = []
    for number in range(int(sys.argv[1])):
        with tenant_scope(create_tenant(slug=f"t{number}").id):
            keys.append(issue_key()[1])
    print(json.dumps(keys))


if __name__ == "__main__":
    main()
