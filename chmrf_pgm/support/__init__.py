"""Plumbing that every part shares: errors, whole-or-nothing files, progress and optional extras."""
