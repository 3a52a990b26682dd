import json
import subprocess
import sys

from lmstudio import warm_up

UNCOMPILED_KERNELS_SCRIPT = """
import importlib, json, pkgutil
from numba.core.dispatcher import Dispatcher
import lmstudio.core
from lmstudio.warm_up import warm_up

warm_up()
module_infos = pkgutil.walk_packages(lmstudio.core.__path__, "lmstudio.core.")
modules = [importlib.import_module(module.name) for module in module_infos]
kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
# A kernel that only other kernels call is compiled into them.
callees = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
uncompiled = {kernel.__name__ for kernel in kernels if not kernel.signatures} - callees
print(json.dumps([len(kernels), sorted(uncompiled)]))
"""


def test_warm_up_compiles_every_kernel():
    kernel_count, uncompiled = json.loads(
        subprocess.check_output([sys.executable, "-c", UNCOMPILED_KERNELS_SCRIPT])
    )
    assert kernel_count > 20
    assert uncompiled == []


def test_needs_warm_up_if_marker_is_missing_or_stale(monkeypatch, tmp_path):
    marker_path = tmp_path / "stamp"
    monkeypatch.setattr(warm_up, "_get_marker_path", lambda: marker_path)
    assert warm_up.needs_warm_up()
    marker_path.write_text(warm_up._compute_fingerprint())
    assert not warm_up.needs_warm_up()
    monkeypatch.setattr(warm_up.numba, "__version__", "0")
    assert warm_up.needs_warm_up()
    monkeypatch.setattr(warm_up, "_get_marker_path", lambda: None)
    assert not warm_up.needs_warm_up()


def test_new_process_with_empty_cache_needs_warm_up(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = "from lmstudio.warm_up import needs_warm_up; print(needs_warm_up())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"
