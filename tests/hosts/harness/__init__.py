"""Drives real hosts: a scenario plays the model, one request at a time."""
