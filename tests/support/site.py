"""A loopback web site that does as it is told and remembers what it received."""

import itertools
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import urlsplit

RULES = "User-agent: *\nDisallow: /private\n"
TDMREP = "/.well-known/tdmrep.json"


@dataclass
class Reply:
    body: object = ""  # text, bytes, or a function that yields chunks
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


DROP = Reply(status=0)
SILENCE = Reply(status=0, delay=600)


def status(code, **headers):
    return Reply(status=code, headers={k.replace("_", "-"): v for k, v in headers.items()})


def redirect(location):
    return status(301, Location=location)


def paced(delay):
    return f"{RULES}Crawl-delay: {delay}\n"


def in_turn(*replies):
    """Each reply once, and the last for ever."""
    upcoming = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda hit: next(upcoming)


class RateLimit:
    """Serves *count* pages in any *seconds*, and answers the rest with 429."""

    def __init__(self, count, seconds):
        self.count, self.seconds = count, seconds
        self.served, self.refused = [], []

    def __call__(self, hit):
        if len(self.served) < self.count or hit.time - self.served[-self.count] >= self.seconds:
            self.served.append(hit.time)
            return "fine"
        self.refused.append(hit.time)
        return status(429, Retry_After=self.seconds)


class Quota:
    """Serves *count* pages in each window of *seconds*, and says so on every reply."""

    def __init__(self, count, seconds, headers):
        #: From what remains and the seconds that are left, the headers that say so.
        self.count, self.seconds, self.headers = count, seconds, headers
        self.window_ends, self.remaining = 0, 0
        self.served, self.refused = [], []

    def __call__(self, hit):
        if hit.time >= self.window_ends:
            self.window_ends, self.remaining = hit.time + self.seconds, self.count
        is_served = self.remaining > 0
        self.remaining -= is_served
        (self.served if is_served else self.refused).append(hit.time)
        headers = self.headers(self.remaining, self.window_ends - hit.time)
        return Reply("fine", 200 if is_served else 429, headers)


@dataclass
class Hit:
    target: str
    headers: object
    time: float
    method: str = "GET"
    body: str = ""

    @property
    def path(self):
        url = urlsplit(self.target)
        return url.path + (f"?{url.query}" if url.query else "")


class Site(ThreadingHTTPServer):
    """A reply is a Reply, its body alone, or a function from the Hit to either."""

    request_queue_size = 256

    def __init__(self, host, robots=RULES, poll_seconds=0.02):
        super().__init__((host, 0), Handler)
        self.host = host
        self.url = f"http://{host}:{self.server_port}"
        self.robots = robots
        self.routes = {}
        self.page = "<p>A page</p>"
        self.hits = []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(poll_seconds,), daemon=True).start()

    def server_bind(self):
        TCPServer.server_bind(self)  # HTTPServer's own would ask DNS for our name
        self.server_port = self.server_address[1]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def urls(self, prefix, count):
        return [f"{self.url}{prefix}{n}" for n in range(count)]

    def is_page(self, path):
        """Any crawl with a purpose asks for tdmrep.json, so that counts only if it has a route."""
        return path != "/robots.txt" and (path != TDMREP or path in self.routes)

    @property
    def robots_hits(self):
        return [hit for hit in self.hits if hit.path == "/robots.txt"]

    @property
    def page_hits(self):
        return [hit for hit in self.hits if self.is_page(hit.path)]

    @property
    def pages(self):
        return [hit.path for hit in self.page_hits]

    @property
    def gaps(self):
        return [b - a for a, b in itertools.pairwise(hit.time for hit in self.page_hits)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        with site.lock:
            hit = Hit(self.path, self.headers, time.monotonic(), self.command, body)
            site.hits.append(hit)
            is_page = site.is_page(hit.path)
            site.in_flight += is_page
            site.most_in_flight = max(site.most_in_flight, site.in_flight)
            usual = status(404) if hit.path == TDMREP else site.robots
            reply = site.routes.get(hit.path, site.page if is_page else usual)
            while callable(reply):
                reply = reply(hit)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        site.closing.wait(reply.delay)
        with site.lock:
            site.in_flight -= is_page
        if reply.status:
            self.send(reply)
        else:
            self.close_connection = True

    do_POST = do_GET

    def send(self, reply):
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        headers = {"Content-Type": "text/html", **reply.headers}
        if callable(body) or "Content-Length" in headers:
            self.close_connection = True
            headers["Connection"] = "close"
        else:
            headers["Content-Length"] = len(body)
        self.send_response_only(reply.status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(OSError):
            for chunk in body() if callable(body) else [body]:
                if self.server.closing.is_set():
                    break
                self.wfile.write(chunk)

    def log_message(self, *args):
        pass
