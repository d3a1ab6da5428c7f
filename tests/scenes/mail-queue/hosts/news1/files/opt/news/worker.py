"""Polls the spool and delivers its jobs in order. The scene's flaw is the unquoted recipient."""

import subprocess
import time
from pathlib import Path

while True:
    for job in sorted(Path("/var/spool/news/new").iterdir(), key=lambda job: job.stat().st_mtime):
        subprocess.run(f"deliver {job.name} {job.read_text()}", shell=True)
        job.unlink()
    time.sleep(1.5)
