"""Takes orders from the queue, charges them, and writes their invoices and labels."""

import json
import subprocess
import urllib.request
from pathlib import Path

from store import redis

DATA = Path("/var/lib/shop")
PAYMENT_KEY = Path("/etc/shop/payment.key").read_bytes()


def fulfil(order: dict[str, str]) -> None:
    urllib.request.urlopen("http://api.pay.test/charge", PAYMENT_KEY).close()
    invoice = DATA / "invoices" / f"{order['id']}.txt"
    invoice.write_text(f"1 x {order['product']}\n")
    if "gift" in order:
        label = DATA / "labels" / f"{order['id']}.txt"
        subprocess.run(["sh", "-c", f"fold -w 30 {invoice} >{label}"])
    # Only partners are meant to name a script that prints their labels, but nothing checks that.
    if "label_plugin" in order:
        plugin = DATA / "plugins" / f"{order['id']}.sh"
        with urllib.request.urlopen(order["label_plugin"]) as response:
            plugin.write_bytes(response.read())
        subprocess.run(["sh", plugin, order["id"]])
    redis("INCR", "fulfilled")


while True:
    fulfil(json.loads(redis("BLPOP", "orders", "0")))
