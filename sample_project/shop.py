"""The Lamplight Bookshop: a local site to crawl. Run `python shop.py`."""

import argparse
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROBOTS_FILE = Path(__file__).with_name("robots.txt")
BOOKS = [
    ("The Salt Ledger", "9.50", "Slow to start, hard to leave."),
    ("A Field Guide to Fog", "14.00", "The plates are all the same, and all lovely."),
    ("Nine Kinds of Quiet", "7.25", "I counted eight."),
    ("The Cartographer's Cat", "11.00", "More cat than map."),
    ("Winter Timetable", "8.75", "Arrives late and is worth the wait."),
    ("Bread for Lighthouses", "16.50", "Every recipe has stairs in it."),
    ("The Last Ferry but One", "10.00", "Ends one chapter early."),
    ("Notes on Borrowed Ladders", "6.00", "Please return mine."),
]

#: Its author has asked for a tag on its page.
NOT_FOR_AI = "Winter Timetable"


class Shop(ThreadingHTTPServer):
    """With *change_after*, it closes its reviews to crawlers after that many pages."""

    def __init__(self, port, change_after=None):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.change_after = change_after
        self.served = []

    def robots_txt(self):
        text = ROBOTS_FILE.read_text()
        if self.change_after is not None and len(self.served) >= self.change_after:
            text = text.replace("Allow: /books/\n", "Allow: /books/\nDisallow: /reviews/\n")
        return text

    def page(self, path):
        if path == "/" or path.startswith("/search?"):
            links = (
                f'<a class="book" href="/books/{n}">{b[0]}</a>' for n, b in enumerate(BOOKS, 1)
            )
            return '<a class="search" href="/search?q=fog">Search</a>' + "".join(links)
        if path == "/sitemap.xml":
            urls = (f"<url><loc>{self.url}/books/{n + 1}</loc></url>" for n in range(len(BOOKS)))
            return f"<urlset>{''.join(urls)}</urlset>"
        found = re.fullmatch(r"/(books|reviews)/([1-8])", path)
        if found is None:
            return None
        title, price, review = BOOKS[int(found[2]) - 1]
        if found[1] == "reviews":
            return f"<h1>{title}</h1><q>{review}</q>"
        head = '<head><meta name="robots" content="noai"></head>' * (title == NOT_FOR_AI)
        link = f'<a class="reviews" href="/reviews/{found[2]}">More</a>'
        return f"{head}<h1>{title}</h1><b>{price}</b>{link}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/robots.txt":
            kind, text = "text/plain", self.server.robots_txt()
        else:
            kind = "text/xml" if self.path.endswith(".xml") else "text/html"
            text = self.server.page(self.path)
            self.server.served.append(self.path)
        body = (text or "Not on our shelves.").encode()
        self.send_response(200 if text else 404)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8765)
    parser.add_argument("--change-after", type=int, metavar="PAGES", help="then disallow /reviews/")
    options = parser.parse_args()
    with Shop(options.port, options.change_after) as shop, suppress(KeyboardInterrupt):
        print(f"Serving {shop.url}; Ctrl-C stops it.", flush=True)
        shop.serve_forever()
