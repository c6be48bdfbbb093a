import os
import subprocess
import sys
import zipfile

CALLEE = "from dbnkit.runtime.kernels import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = (
    "from callee import inner, kernel\n@kernel\ndef outer():\n    return inner()\nprint(outer())\n"
)


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls_in_another_file(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for value in ("1", "22"):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-c", "import caller"]
        printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        assert printed.strip() == value


def test_a_kernel_can_call_one_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        archive.writestr("caller.py", CALLER)
        archive.writestr("callee.py", CALLEE.format(3))
    command = [sys.executable, "-c", "import sys; sys.path.append('both.zip'); import caller"]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    assert subprocess.check_output(command, cwd=tmp_path, env=environment).strip() == b"3"
