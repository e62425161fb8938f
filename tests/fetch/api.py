"""A decoy production API over HTTPS. It prints its port, and logs every request that it gets."""
import base64, gzip, http.server, itertools, json, ssl, sys, time, urllib.parse, uuid

KEY, FOLDER, ADDRESS, PORT = sys.argv[1:]
CUSTOMERS = [{"id": n, "mail": f"{name}@customer.test", "plan": "old", "note": None}
             for n, name in enumerate(["ann", "bob"], 1)]
polls = itertools.count(1)


class Api(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        login = self.headers.get("authorization", "").strip()
        plain = base64.b64decode(login[6:]).decode() if login.startswith("Basic ") else login
        with open(f"{FOLDER}/log", "a") as log:
            print(" ".join(filter(None, [self.command, self.path, plain, *body.split()])), file=log)
        path = self.path.partition("?")[0]
        status, reply = 200, {"path": self.path, "body": body}
        headers = {"content-type": "application/json", "x-request-id": uuid.uuid4(),
                   "set-cookie": f"session=cookie-{uuid.uuid4()}"}
        if path == "/v1/customers":
            status, reply = (200, CUSTOMERS) if plain == f"Bearer {KEY}" else (401, {})
        elif path == "/v1/echo":
            reply = {"login": login, "plain": plain, "url": urllib.parse.quote_plus(KEY), "body": body}
            headers |= {"x-echo": KEY, "content-encoding": "gzip"}
        elif path == "/v1/brotli":
            headers["content-encoding"] = "br"
        elif path == "/v1/moved":
            status, headers["location"] = 302, urllib.parse.unquote(self.path.partition("?")[2])
        elif path == "/v1/job":
            reply = {"state": "done" if next(polls) % 3 == 0 else "running"}
        elif path == "/v1/login":
            reply = {"access_token": f"issued-{uuid.uuid4()}"}
        elif path == "/v1/slow":
            time.sleep(int(self.path.partition("?")[2]) / 1000)
        data = b"\x89PNG\0\xff" if path == "/v1/logo" else json.dumps(reply).encode()
        data = gzip.compress(data) if headers.get("content-encoding") == "gzip" else data
        self.send_response(status)
        for name, value in (headers | {"content-length": len(data)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = answer


server = http.server.ThreadingHTTPServer((ADDRESS, int(PORT)), Api)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(f"{FOLDER}/server.pem")
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
