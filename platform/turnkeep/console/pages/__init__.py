"""One module per area of the console. Each registers its own pages, and is found automatically."""

import pkgutil
from importlib import import_module

from turnkeep.console.pages.tables import register_other_tables


def load_pages() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    register_other_tables()
