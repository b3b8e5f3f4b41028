import shutil
import subprocess
import sys

from floodwall.support import compiling

CALLER = """
from callee import number
from compiling import compiled

@compiled()
def kernel():
    return number()

print(kernel(), len(kernel.stats.cache_hits))
"""
CALLEE = "from compiling import inlined\n\n@inlined\ndef number():\n    return {}\n"


def test_the_cache_is_used_until_an_upgrade_changes_what_a_kernel_calls(tmp_path):
    def install(number):
        shutil.copyfile(compiling.__file__, tmp_path / "compiling.py")
        (tmp_path / "caller.py").write_text(CALLER)
        (tmp_path / "callee.py").write_text(CALLEE.format(number))

    def answer_and_cache_hits():
        return subprocess.check_output([sys.executable, "caller.py"], cwd=tmp_path, text=True).split()

    install(1)
    assert [answer_and_cache_hits(), answer_and_cache_hits()] == [["1", "0"], ["1", "1"]]
    install(22)
    assert answer_and_cache_hits() == ["22", "0"]
