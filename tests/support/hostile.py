"""Files built to make the witness search for /book/{id:int} run for ever."""

import itertools


def file(*lines):
    return "\n".join(["User-agent: *", *lines]).encode()


HOSTILE = {
    # Each Allow remembers a pair of digits, and the last ones undo the Disallow.
    "many states": file(
        "Disallow: /book/*0$",
        *(
            f"Allow: /book/*{a}*{b}*{c}{c}{a}{b}{c}{a}{b}$"
            for a, b, c in itertools.permutations("123456", 3)
        ),
        "Allow: /book/**0$",
    ),
    "many rules": file(
        *(f"{verb}: /book/*{n}*9$" for n in range(1000, 9000) for verb in ("Allow", "Disallow"))
    ),
    "long rules": file(*(f"{verb}: /book/{'*12' * 20_000}" for verb in ("Allow", "Disallow"))),
}
