"""Agents, and the one gateway through which every model call goes."""
