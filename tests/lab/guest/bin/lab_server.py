"""The process behind lab-serve. Arguments: PORT, and a file with a certificate and its key, or ''."""

import base64
import os
import socketserver
import ssl
import sys
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

port, certificate = sys.argv[1:]
login = Path(f"/run/lab-serve-{port}.login").read_bytes()
log = Path(f"/var/log/lab-serve-{port}.log")


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        if login and self.headers["Authorization"] != "Basic " + base64.b64encode(login).decode():
            return self.send_empty(401, "WWW-Authenticate", 'Basic realm="lab"')
        if self.path.startswith("/redirect/"):
            return self.send_empty(302, "Location", self.path.removeprefix("/redirect/"))
        return super().send_head()

    def send_empty(self, status, header, value):
        self.send_response(status)
        self.send_header(header, value)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_request(self, code="-", size="-"):
        headers = getattr(self, "headers", {})
        with log.open("a") as file:
            print(int(code), getattr(self, "path", "-"), "login" if "Authorization" in headers else "anonymous", file=file)

    def parse_request(self):
        parsed = super().parse_request()
        # A file that is made anew within a second would seem unchanged.
        if parsed:
            del self.headers["If-Modified-Since"]
        return parsed


socketserver.ThreadingTCPServer.allow_reuse_address = True
server = socketserver.ThreadingTCPServer(("", int(port)), Handler)
if certificate:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
log.touch()
os.chdir("/srv/lab")
if os.fork() == 0:
    server.serve_forever()
