"""`pytest --smithers`. Every pytest in the environment loads this module, so it must import nothing of ours."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("smithers").addoption(
        "--smithers", action="store_true", help="Collect the project's suites too, each case as a test."
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("smithers"):
        config.addinivalue_line("markers", "smithers: a case of a smithers suite")
        config.pluginmanager.import_plugin("smithers_tui.pytest_plugin_cases")
