"""Each module here is named in TURNKEEP_AGENTS for the tests."""
