import pkgutil

import pytest

from tests import fixtures

pytest_plugins = [
    f"{fixtures.__name__}.{module.name}" for module in pkgutil.iter_modules(fixtures.__path__)
]


@pytest.fixture(scope="session")
def django_db_setup(services):
    """The `services` fixture has made the database, so pytest-django must not."""


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector.config)


def _refuse_skip(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"Not allowed by --no-skips. {report.longrepr[2]}"
    return report
