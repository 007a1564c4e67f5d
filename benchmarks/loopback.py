"""A crawl of one host over real sockets."""

from contextlib import closing

from tests.support.site import Site, status

from .harness import IN_MEMORY, OURS, STOCK, cpu_for_a_page, milliseconds, together

PAGES = 2000
ROBOTS = "User-agent: *\n" + "".join(f"Disallow: /closed{n}/\n" for n in range(30))


def costs(core, scale, page, *setups):
    with closing(Site("127.0.0.1", ROBOTS)) as site:
        site.page = page
        site.routes["/.well-known/tdmrep.json"] = status(404)
        urls = site.urls("/books/", int(PAGES * scale))
        return together(core, *((cpu_for_a_page, settings, urls) for settings in setups))


def one_round(core, scale):
    stock, ours, in_memory = costs(core, scale, "<p>A page</p>", STOCK, OURS, IN_MEMORY)
    ratios = {"loopback": ours / stock, "loopback store": ours / in_memory}
    return ratios, milliseconds(stock=stock, ours=ours, in_memory=in_memory)


def html_page(size):
    """A head of 9 KB, with 20 meta tags, a script and a style, and then paragraphs."""
    head = "<title>A book</title>" + '<meta name="robots" content="index, follow">'
    head += "".join(f'<meta property="og:p{n}" content="{"word " * 12}">' for n in range(19))
    head += '<link rel="stylesheet" href="/static/a.css">' * 10
    head += f"<script>{'if (a < b) go();' * 300}</script><style>{'p {margin: 0}' * 150}</style>"
    paragraph = '<p>Some words, and <a href="/book/1">a link</a>.</p>'
    return f"<html><head>{head}</head><body>{paragraph * (size // len(paragraph))}".encode()[:size]


def purpose_round(core, scale):
    training = {**OURS, "ROBOTS_TTL_PURPOSE": "ai-train"}
    none, purpose = costs(core, scale, html_page(100_000), OURS, training)
    return {"purpose": purpose / none}, milliseconds(none=none, purpose=purpose)
