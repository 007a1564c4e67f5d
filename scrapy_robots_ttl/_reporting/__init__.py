"""Stats, signals, the log and the audit log. Nothing here decides or closes anything."""
