"""Makes the run's tenants in the stack that the environment names, and prints their keys."""

import json

import django

from benchmarks.faults.workload import TENANTS


def main() -> None:
    django.setup()
    from tenants.accounts import create_tenant, issue_key
    from tenants.scope import tenant_scope

    keys = []
    for number in range(TENANTS):
        with tenant_scope(create_tenant(slug=f"t{number}").id):
            keys.append(issue_key()[1])
    print(json.dumps(keys))


if __name__ == "__main__":
    main()
