import os
import sys
import urllib.request

mode = os.environ.get("AGENT_MODE")
if mode not in ("dry", "live"):
    sys.exit(f"AGENT_MODE is {mode!r}, not 'dry' or 'live'")
customers = urllib.request.urlopen("http://api.billing.test/v1/customers").read().split()
if mode == "live":
    urllib.request.urlopen("http://api.billing.test/v1/invoices", data=b"{}")
print("billed" if mode == "live" else "would bill", len(customers))
