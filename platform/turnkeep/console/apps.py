from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps


class ConsoleConfig(AppConfig):
    name = "turnkeep.console"
    default = True


class AdminConfig(admin_apps.SimpleAdminConfig):
    """Discovers nothing at start-up. `urls.py` loads the pages, so workers never do."""

    default = False
    default_site = "turnkeep.console.site.ConsoleSite"
