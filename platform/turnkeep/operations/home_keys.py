"""The keys that `turnkeep up` made for itself. Their owner has never had to see or keep them."""

import os

from turnkeep.embedded.home import Home

SETTINGS = {"secret_key": "TURNKEEP_SECRET_KEY", "encryption_key": "TURNKEEP_ENCRYPTION_KEYS"}


def is_generated(home: Home, value: str) -> bool:
    """Whether a setting's value is a secret of the home, or a URL with one as its password."""
    return any(value == made or f":{made}@" in value for made in home.read("secrets").values())


def generated_keys(home: Home) -> dict[str, str]:
    """Those of the keys in use that the operator did not supply."""
    made = home.read("secrets")
    return {
        name: made[name]
        for name, setting in SETTINGS.items()
        if name in made and os.environ.get(setting) == made[name]
    }


def replace_key(home: Home, name: str, value: str) -> None:
    """A stack that is running goes on with the old one until it is restarted."""
    home.write("secrets", home.read("secrets") | {name: value})
    home.write("environment", home.read("environment") | {SETTINGS[name]: value})
