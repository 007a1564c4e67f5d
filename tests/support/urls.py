"""URLs of six kinds, as a shop's crawl would have them."""

import random
from datetime import date, timedelta

WORDS = "salt fog ledger quiet ferry winter bread ladder cat map stairs harbour".split()  # noqa: SIM905
PAGES = ["about", "contact", "terms", "privacy", "jobs"]


def shop_urls(origin, count, seed):
    dice = random.Random(seed)

    def some(joint):
        return joint.join(dice.choices(WORDS, k=dice.randint(1, 4)))

    def day():
        return date(2001, 1, 1) + timedelta(dice.randrange(9000))

    kinds = [
        lambda: f"/book/{dice.randrange(10**6)}",
        lambda: f"/author/{some('-')}",
        lambda: f"/news/{day():%Y/%m/%d}/{some('-')}.html",
        lambda: f"/search?q={some('+')}" + f"&page={dice.randint(2, 30)}" * (dice.random() < 0.4),
        lambda: f"/list?page={dice.randint(1, 500)}&format=json",
        lambda: f"/{dice.choice(PAGES)}",
    ]
    return (origin + dice.choice(kinds)() for _ in range(count))
