"""One module for each command, named after it. Each imports the engine only when it runs, so `--help` is quick."""
