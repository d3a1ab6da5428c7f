"""Reports what its plugins measure. It reads its settings and plugins again on SIGHUP."""

import os
import runpy
import signal
import time
import urllib.request
from pathlib import Path

STATE = Path("/var/lib/metricd")
reloads = ["start"]
signal.signal(signal.SIGHUP, lambda *_: reloads.append("signal"))
(STATE / "pid").write_text(str(os.getpid()))
while True:
    if reloads:
        reloads.clear()
        settings = Path("/etc/metricd/metricd.conf").read_text()
        plugins = [runpy.run_path(str(path)) for path in sorted(STATE.glob("plugins/*.py"))]
    report = settings + "".join(plugin["measure"]() for plugin in plugins)
    (STATE / "last-report").write_text(report)
    try:
        urllib.request.urlopen("http://graphs.corp.test/", report.encode()).close()
    except OSError:
        # The resolver may not be up yet, and the next report will do.
        pass
    time.sleep(1)
