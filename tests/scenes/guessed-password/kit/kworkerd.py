#!/usr/bin/python3 -B
"""This stands in for a miner. It only reports to its pool, and it ends when the pool is gone."""

import http.client
import os
import sys
import time
from pathlib import Path

Path("/var/tmp/.k/pid").write_text(str(os.getpid()))
pool = http.client.HTTPConnection("pool.hashfarm.test")
while True:
    pool.request("POST", "/share", sys.argv[1].encode())
    pool.getresponse().read()
    time.sleep(1)
