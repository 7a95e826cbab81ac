import ctypes
import os
import signal
import subprocess
import sys

import numba
import pytest
from numba.core.codegen import JitEngine

from svmtree._utils import jit

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

HELPER = "from svmtree._utils.jit import helper\n@helper\ndef inner():\n    return {}\n"
CALLER = """
from svmtree._utils.jit import compiled
from inner import inner
@compiled
def outer():
    return inner()
print(outer(), sum(outer.stats.cache_hits.values()))
"""


def run(folder):
    env = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, folder / "outer.py"], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().split()


def test_the_cache_is_used_but_never_when_stale_or_damaged(tmp_path):
    (tmp_path / "outer.py").write_text(CALLER)
    (tmp_path / "inner.py").write_text(HELPER.format(1))
    assert [run(tmp_path), run(tmp_path)] == [["1", "0"], ["1", "1"]]
    (tmp_path / "inner.py").write_text(HELPER.format(2))
    assert run(tmp_path) == ["2", "0"]
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(b"damaged")
    assert run(tmp_path) == ["2", "0"]


def test_with_the_jit_off_a_function_stays_plain_python(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    assert jit.compiled(_double) is _double


def test_a_half_written_cache_does_not_bring_old_code_back(tmp_path):
    (tmp_path / "outer.py").write_text(CALLER)
    (tmp_path / "inner.py").write_text(HELPER.format(1))
    run(tmp_path)
    (code,) = (tmp_path / "cache").rglob("outer*.nbc")
    old = code.read_bytes()
    (tmp_path / "outer.py").write_text(CALLER.replace("return inner()", "return inner() + 100"))
    run(tmp_path)
    code.write_bytes(old)
    assert run(tmp_path) == ["101", "0"]


def test_a_baked_cache_is_read_where_it_cannot_be_written(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert jit.compiled(_double)(2) == 4
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # This is how Numba tries a folder.
    again = jit.compiled(_double)
    assert again(2) == 4
    assert again.stats.cache_hits.total() == 1


def test_ctrl_c_inside_the_compiler_is_not_lost(tmp_path, monkeypatch):
    interrupt = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))
    finalize = JitEngine.finalize_object

    def finalize_with_a_callback(engine):
        interrupt()
        return finalize(engine)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(JitEngine, "finalize_object", finalize_with_a_callback)
    double = jit.compiled(_double)
    with pytest.raises(KeyboardInterrupt):
        double(2)
    assert double(2) == 4
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def _double(x):
    return 2 * x
