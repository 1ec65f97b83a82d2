"""What `peers.py` needs: the provider, and the workload as each tool spells it."""
