"""The processes that run users' code, and the supervisor that feeds them."""
