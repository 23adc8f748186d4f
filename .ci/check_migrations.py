"""Fails when the models and the migrations disagree. Unlike `makemigrations`, needs no database."""

import os
import sys

import django
from django.apps import apps
from django.db.migrations.autodetector import MigrationAutodetector
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.questioner import MigrationQuestioner
from django.db.migrations.state import ProjectState

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "turnkeep.settings")
os.environ.setdefault("TURNKEEP_SECRET_KEY", "signs nothing")
django.setup()

loader = MigrationLoader(connection=None)
detector = MigrationAutodetector(
    loader.project_state(),
    ProjectState.from_apps(apps),
    MigrationQuestioner(defaults={"ask_initial": True}),
)
problems = [
    f"{app}: no migration for: {operation.describe()}"
    for app, migrations in detector.changes(graph=loader.graph).items()
    for migration in migrations
    for operation in migration.operations
]
problems += [f"{app}: {names} conflict" for app, names in loader.detect_conflicts().items()]
if problems:
    sys.exit("\n".join([*problems, "Run `manage.py makemigrations`."]))
print("The migrations match the models.")
