"""Reads and then writes at one GraphQL URL, and uploads a form."""
import requests


def ask(query):
    return requests.post("https://shop.test/graphql", json={"query": query}).json()["data"]


users = [user["id"] for user in ask("query Users { users { id } }")["users"]]
ask('mutation DeleteUser { deleteUser(id: "7") { id } }')
requests.post("https://shop.test/import", data={"dry": "no"}, files={"list": ("a.csv", "ann,bo")})
print("went on with", users)
