"""Which rules are in force: the cache, its refreshes, the fetch and the parser."""
