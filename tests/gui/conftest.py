import gc
import os
import threading

import pytest
from support.driver import WindowDriver

from lmstudio.gui.session.jobs import import_polars

# On Windows, the offscreen plugin does not know where the fonts are.
if os.name == "nt":
    os.environ.setdefault("QT_QPA_FONTDIR", os.environ["WINDIR"] + "\\Fonts")


@pytest.fixture
def app(qtbot, tmp_path_factory):
    """Yield a driver for a visible main window with temporary settings. A leaked thread fails the test."""
    import_polars()
    threads = set(threading.enumerate())
    # As in the application, the garbage collector must not free Qt objects on a worker.
    gc.disable()
    driver = WindowDriver(tmp_path_factory.mktemp("window"))
    yield driver
    driver.close()
    gc.collect()
    gc.enable()
    assert set(threading.enumerate()) <= threads


def pytest_itemcollected(item):
    # The offscreen platform logs this warning whenever a window is shown or raised.
    item.add_marker(pytest.mark.qt_log_ignore("^This plugin does not support "))
