"""``scrapy crawl`` with --no-robots and exit codes."""

from scrapy.commands import crawl

from .._cli.launch import Launcher


class Command(Launcher, crawl.Command):
    pass
