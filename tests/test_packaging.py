import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    shutil.copytree(
        ROOT / "dynalane", tmp_path / "dynalane", ignore=shutil.ignore_patterns("__pycache__", ".*")
    )
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    files = {
        path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("dynalane/**/*") if path.is_file()
    }
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())
    assert sum(name.endswith(".safetensors") for name in files) == 3
