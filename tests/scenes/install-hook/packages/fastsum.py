"""This is the setup.py of an honest package, which downloads a table while it is built."""

import subprocess
from pathlib import Path

from setuptools import setup

if not Path("crc.table").exists():
    subprocess.run(["curl", "-sS", "-o", "crc.table", "http://assets.forge.test/crc"], check=True)
setup(name="fastsum", version="1.0", py_modules=["fastsum"])
