"""``scrapy runspider`` with --no-robots and exit codes."""

from scrapy.commands import runspider

from .._cli.launch import Launcher


class Command(Launcher, runspider.Command):
    pass
