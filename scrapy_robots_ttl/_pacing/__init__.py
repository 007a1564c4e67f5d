"""Whose turn it is: each host's pace, and the places in the downloader."""
