from types import SimpleNamespace

from lmstudio.core.runtime import memory


def test_available_bytes_includes_unwired_memory_on_macos(monkeypatch):
    system = SimpleNamespace(total=16e9, available=2e9, wired=3e9)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: system)
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform="linux"))
    assert memory.get_available_bytes() == 2e9
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform="darwin"))
    assert 2e9 < memory.get_available_bytes() < 13e9
