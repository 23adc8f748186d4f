"""Installs, starts and watches the services and processes of a stack on one machine."""
