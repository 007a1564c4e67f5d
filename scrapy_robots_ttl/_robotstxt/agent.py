"""The product token that a User-Agent goes by in robots.txt."""

import re
from functools import lru_cache
from itertools import pairwise

ANY = "*"

_TOKEN = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_COMMENT = re.compile(r"\(([^()]*)\)")
_BOT_WORD = re.compile(r"bot$|crawler|spider")
_MAX_LENGTH = 1000

# Products that browsers list after "Mozilla/5.0". Any other names a crawler.
_BROWSER_PRODUCTS = re.compile(
    "mozilla|opera|applewebkit|khtml|like|gecko|trident|presto|version|mobile|safari|msie"
    "|(headless)?chrome|chromium|crios|firefox|fxios|edg(e|a|ios)?|op(r|t|x|ios)|vivaldi|brave"
    "|(samsung|ya|uc|miui|huawei)browser|yowser|whale|silk|gsa|duckduckgo|ddg|konqueror|epiphany"
    "|seamonkey|palemoon|goanna|waterfox|electron|ubuntu|debian|fedora|[\\d.]+"
)


def leading_token(text: str) -> str:
    """The token at the start of *text*, in lower case; empty if there is none."""
    token = _TOKEN.match(text.strip())
    return token[0].lower() if token else ""


@lru_cache(maxsize=512)
def product_token(user_agent: str) -> str:
    """The crawler that *user_agent* names, or ``*`` for a plain browser string."""
    user_agent = user_agent[:_MAX_LENGTH]
    first = leading_token(user_agent)
    if first and first not in ("mozilla", "opera"):
        return first
    names = [name for name in _candidates(user_agent) if not _BROWSER_PRODUCTS.fullmatch(name)]
    bot_names = [name for name in names if _BOT_WORD.search(name)]
    return (bot_names or names or [ANY])[0]


def _candidates(user_agent: str) -> list[str]:
    """The names in a browser-like string: those in its comments, then its products."""
    names = []
    for comment in _COMMENT.findall(user_agent):
        names += _named_in(comment)
    for word in _COMMENT.sub(" ", user_agent).split():
        if not _is_address(word):
            names.append(leading_token(word))
    return [name for name in names if name]


def _is_address(word: str) -> bool:
    return "://" in word or "@" in word


def _named_in(comment: str) -> list[str]:
    """Comments mostly describe a platform; a crawler follows "compatible" or sounds like one."""
    names = []
    items = [item.strip() for item in comment.split(";")]
    for previous, item in pairwise(["", *items]):
        if _is_address(item.partition(" ")[0]):
            continue
        name = leading_token(item)
        sounds_like_a_bot = _BOT_WORD.search(name) and name != "cubot"  # a make of phone
        if previous.lower() == "compatible" or sounds_like_a_bot:
            names.append(name)
    return names
