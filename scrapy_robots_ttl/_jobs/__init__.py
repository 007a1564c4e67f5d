"""The job directory, and requests that are kept for later."""
