"""For ``COMMANDS_MODULE``: ``crawl`` and ``runspider`` with --no-robots and exit codes."""
