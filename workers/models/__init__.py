"""Import each model from its own module. Django finds them all through this list."""

from workers.models import agents, erasures, schedules, turns, usage, webhooks, widgets

__all__ = ["agents", "erasures", "schedules", "turns", "usage", "webhooks", "widgets"]
