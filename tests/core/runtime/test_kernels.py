import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import pytest
from numba.core.codegen import CPUCodeLibrary

from lmstudio.core.runtime.kernels import KernelCache, compute_fingerprint, kernel, open_cache

CALLER_SOURCE = """
import numpy as np
from callee import scaled
from lmstudio.core.runtime.kernels import kernel

@kernel
def last(values):
    return scaled(values[:2], 2)

try:
    print(last(np.arange(3)), "loaded" if last.stats.cache_hits else "compiled")
except IndexError:
    print("out of bounds")
"""
CALLEE_SOURCE = """
from constants import FACTOR
from lmstudio.core.runtime.kernels import kernel

@kernel
def scaled(values, index):
    return values[index] * FACTOR + {}
"""


@pytest.fixture
def run_caller(tmp_path):
    """Return a function that runs a kernel whose callee and constant are in other files.

    The kernel reads one element past the end of a view.
    """
    (tmp_path / "caller.py").write_text(CALLER_SOURCE)

    def run_caller(factor=10, offset=1, **variables):
        (tmp_path / "constants.py").write_text(f"FACTOR = {factor}")
        (tmp_path / "callee.py").write_text(CALLEE_SOURCE.format(offset))
        variables = {"NUMBA_BOUNDSCHECK": "0", "NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        arguments = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.check_output(arguments, env=os.environ | variables, text=True).strip()

    return run_caller


def test_cache_is_invalidated_by_imported_callee_or_constant(run_caller):
    assert [run_caller(), run_caller(), run_caller(offset=2), run_caller(20, 2)] == [
        "21 compiled",
        "21 loaded",
        "22 compiled",
        "42 compiled",
    ]


@pytest.mark.parametrize(
    ("callee", "caller"),
    [
        ("f = kernel(lambda: {})", "lambda: other.f()"),
        ("N = {}", "lambda: [other.N for _ in range(2)]"),
        ("import numpy; TABLE = numpy.arange(5000); TABLE[2500] = {}", "lambda: other.TABLE[0]"),
        ("f = kernel(lambda: {})", "(lambda f: lambda: f())(other.f)"),
        ("f = kernel(lambda n={}: n)", "lambda: other.f()"),
    ],
    ids=["module's function", "module's constant", "array", "closure", "default"],
)
def test_fingerprint_covers_transitive_dependencies(callee, caller):
    def compute_key(number):
        other = ModuleType("other")
        other.kernel = kernel
        exec(callee.format(number), vars(other))
        return compute_fingerprint(eval(caller, {"other": other, "__name__": "caller"}))

    assert compute_key(1) == compute_key(1) != compute_key(2)


def test_corrupt_cache_entry_is_recompiled(run_caller, tmp_path):
    run_caller()
    for pattern, corrupt in (("*.nbi", lambda _: b""), ("*.nbc", lambda b: b[:900] + bytes(500) + b[1400:])):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(corrupt(path.read_bytes()))
        assert run_caller() == "21 compiled"
    assert run_caller() == "21 loaded"


def test_bounds_checking_uses_separate_cache(run_caller):
    assert [run_caller(), run_caller(NUMBA_BOUNDSCHECK="1"), run_caller()] == [
        "21 compiled",
        "out of bounds",
        "21 loaded",
    ]


def test_interrupt_in_compiler_callback_is_reraised(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(
        CPUCodeLibrary, "_optimize_final_module", lambda _: type("Gone", (), {"__del__": raise_interrupt})()
    )
    compiled = kernel(lambda: 1)
    monkeypatch.setattr(KernelCache, "enable", KernelCache.disable)
    with pytest.raises(KeyboardInterrupt):
        compiled()


TRAINING_SOURCE = """
import sys, lmstudio
text = lmstudio.from_texts(["The cat sat on the mat. The dog sat on the cat.", "A cat ran. שלום עולם."])
lmstudio.export(lmstudio.train(text, 3, "katz"), sys.argv[1])
print(lmstudio.evaluate(lmstudio.load_model(sys.argv[1]), lmstudio.from_texts("The dog ran.")).perplexity)
"""


def test_training_result_is_equal_with_jit_disabled(tmp_path):
    arguments = [sys.executable, "-W", "error", "-c", TRAINING_SOURCE, tmp_path / "model.arpa"]
    compiled, interpreted = (
        float(subprocess.check_output(arguments, env=os.environ | {"NUMBA_DISABLE_JIT": disable_jit}))
        for disable_jit in "01"
    )
    assert interpreted == pytest.approx(compiled, rel=1e-6)


ALLOCATING_SOURCE = """
import sys
import numpy as np
from lmstudio.core.runtime.kernels import kernel

@kernel
def create_range(size):
    return np.arange(size) + np.ones(size).sum()

print(create_range(2).tolist(), "numba.np.arraymath" in sys.modules)
"""


def test_cached_kernel_allocates_without_importing_compiler_modules(tmp_path):
    (tmp_path / "allocating.py").write_text(ALLOCATING_SOURCE)
    outputs = [
        subprocess.check_output([sys.executable, tmp_path / "allocating.py"], text=True) for _ in range(2)
    ]
    assert outputs == ["[2.0, 3.0] True\n", "[2.0, 3.0] False\n"]


def test_concurrent_first_calls_share_one_cache(monkeypatch):
    caches = []

    def create_cache(*arguments):
        # Yield to the other thread.
        time.sleep(0.05)
        caches.append(KernelCache(*arguments))
        return caches[-1]

    monkeypatch.setattr("lmstudio.core.runtime.kernels.KernelCache", create_cache)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(open_cache, [kernel(lambda: 1)] * 2))
    assert len(caches) == 1
