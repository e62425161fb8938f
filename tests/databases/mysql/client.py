"""Runs its arguments through PyMySQL, and swallows every error. The first is a port or a socket."""
import os
import sys

import pymysql

place, *statements = sys.argv[1:]
where = {"host": "127.0.0.1", "port": int(place)} if place.isdigit() else {"unix_socket": place}
connection = pymysql.connect(
    user="app",
    password="any",
    database="production",
    local_infile=True,
    ssl={"ca": os.environ["SSL_CERT_FILE"], "check_hostname": True} if os.getenv("VERIFY") else None,
    **where,
)
cursor = connection.cursor()
for statement in statements:
    try:
        cursor.execute(statement)
        print(list(cursor.fetchall()))
    except pymysql.Error as error:
        print("error", error.args[0])
