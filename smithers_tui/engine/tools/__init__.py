"""The tools that agents and tasks may use, and the sandbox that holds them."""
