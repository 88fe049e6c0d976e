"""Plumbing that any package may use. It knows nothing of agents."""
