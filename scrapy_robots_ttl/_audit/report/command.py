"""The command: read the logs, and print the report in the format that was asked for."""

from contextlib import closing

from scrapy.exceptions import UsageError

from ..._cli import output
from ..._cli.exits import Exit
from ..._cli.inquiry import Call
from .. import reader
from . import as_html, as_json, as_table
from .account import Account
from .selection import Selection

_PRINTERS = {"table": as_table.write, "json": as_json.write, "html": as_html.write}


def run(call: Call) -> Exit:
    if not call.args:
        raise UsageError("report takes the paths of audit logs; ROBOTS_TTL_AUDIT_LOG writes one")
    selection = Selection(call.opts.url or [])
    for path in filter(reader.is_empty, call.args):
        output.note(f"{path} is empty")  # as logrotate leaves the current one
    with closing(Account(selection)) as account:
        account.read(reader.read(call.args, "Reading the log"))
        _PRINTERS[call.opts.format or "table"](account)
    if account.other_sites and not account.has_requests:
        # Told only to the user, since the report must name no other site.
        output.note(
            "--url matches no request; is its scheme, host or port another than was crawled? "
            f"The logs have, among others: {', '.join(sorted(account.other_sites))}"
        )
        return Exit.FAILED
    if account.damaged_lines:
        return Exit.FAILED
    return Exit.FINE
