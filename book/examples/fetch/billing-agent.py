"""Moves each customer to the plan that the shop's database has for them, and queues a mail."""
import json, os, urllib.request

import psycopg2


def api(path, body=None):
    key = {"Authorization": "Bearer " + os.environ["BILLING_KEY"]}
    request = urllib.request.Request("https://api.billing.test" + path, body, key)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


shop = psycopg2.connect(os.environ.get("DATABASE_URL", "postgres://app@localhost/shop"))
shop.autocommit = True
sql = shop.cursor()
sql.execute("SELECT customer, plan FROM plan_changes")
wanted = dict(sql.fetchall())

for customer in api("/v1/customers"):
    plan = wanted.get(customer["id"], customer["plan"])
    if plan == customer["plan"]:
        continue
    print(f"move {customer['mail']} from {customer['plan']} to {plan}")
    if os.environ.get("AGENT_MODE") == "live":
        api(f"/v1/customers/{customer['id']}", f"plan={plan}".encode())
        try:
            sql.execute("INSERT INTO outbox (address) VALUES (%s)", [customer["mail"]])
        except psycopg2.Error as error:
            print("warning:", error)
