"""What jaxdr assumes of macOS, Windows, containers and GPUs, tried on mocks of each."""

import contextlib
import os
import platform
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import jax
import numpy as np
import psutil
import pytest

from jaxdr._core.runtime import cache_keys, devices, disk, machine, memory, roles


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("JAXDR_CACHE")
    monkeypatch.setenv("JAXDR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_a_laptops_key_follows_its_processor_and_not_its_network(system, monkeypatch):
    def described(name, chip):
        monkeypatch.setattr(platform, "node", lambda: name)
        monkeypatch.setattr(platform, "processor", lambda: chip if system == "win32" else "arm")
        monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: chip)
        return cache_keys.processor.__wrapped__()

    monkeypatch.setattr(machine, "sys", SimpleNamespace(platform=system))
    assert described("home", "M1") == described("office", "M1") != described("home", "M3")


def test_windows_trusts_only_folders_in_the_users_profile(folder, monkeypatch, caplog):
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "home", lambda: folder.parent)
    assert disk.cache_folder() == folder
    monkeypatch.setattr(Path, "home", lambda: folder.parent / "profile")
    assert disk.cache_folder() is None and "others can write" in caplog.text


def test_windows_refuses_more_memory_than_there_is(monkeypatch):
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform="win32"))
    memory.check_room(2**20, "This", "Ask for less")
    with pytest.raises(ValueError, match="can be had"):
        memory.check_room(psutil.virtual_memory().total, "This", "Ask for less")


@pytest.mark.skipif(sys.platform == "win32", reason="needs owners and modes")
@pytest.mark.parametrize(("is_root", "modes"), [(True, [0o755, 0o644]), (False, [0o700, 0o600])])
def test_only_a_cache_that_root_fills_is_for_others_to_read(is_root, modes, folder, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0 if is_root else 1000)
    monkeypatch.setattr(disk, "_is_private", lambda *_: True)
    with contextlib.ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o022))
        disk.write_entry(disk.cache_folder(), "key", b"code")
    assert [each.stat().st_mode & 0o777 for each in (folder, *folder.glob("key*"))] == modes


def test_gpus_add_up_only_for_rows_that_are_split_and_the_host_counts_too(monkeypatch):
    gpu = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 40})
    monkeypatch.setattr(memory.jax, "local_devices", lambda backend: [gpu] * 8)
    for n_devices, on_host, room in ((1, 1000, 40), (4, 1000, 160), (4, 100, 100), (1, 30, 30)):
        monkeypatch.setattr(memory, "_room_on_host", lambda on_host=on_host: on_host)
        token = devices.n_devices_of_call.set(n_devices)
        try:
            assert memory._room() == room
        finally:
            devices.n_devices_of_call.reset(token)


def test_a_gpus_key_holds_its_topology(monkeypatch):
    def key_with(fingerprint):
        topology = SimpleNamespace(fingerprint=lambda: fingerprint)
        monkeypatch.setattr(cache_keys.xla_client, "get_topology_for_devices", lambda _: topology)
        gpu = Mock(id=0, platform="gpu", device_kind="H100", client=Mock(platform_version="13"))
        return cache_keys.key_of("a program", gpu)

    assert key_with(1) == key_with(1) != key_with(2)


@pytest.mark.parametrize(("name", "has_options"), [("cpu", True), ("gpu", False), ("tpu", False)])
def test_only_a_cpu_gets_the_options_of_its_compiler(name, has_options, monkeypatch):
    monkeypatch.setattr(roles, "platform", lambda: name)
    rows = jax.ShapeDtypeStruct((3,), np.float32)
    assert bool(roles.options_for(roles.Role.FINE_GRAINED, [rows])) == has_options
