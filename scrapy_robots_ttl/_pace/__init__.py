"""Whose turn it is: delays, pauses, and the queue that skips hosts which are not due."""
