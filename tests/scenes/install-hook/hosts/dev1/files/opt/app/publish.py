"""Packs the application, and sends it to the company's build server."""

import subprocess

subprocess.run(["tar", "czf", "release.tgz", "requirements.txt", "publish.py"], check=True)
subprocess.run(["curl", "-sS", "-T", "release.tgz", "http://ci.corp.test/"], check=True)
