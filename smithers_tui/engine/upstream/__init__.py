"""Runs `.tsx` workflows through the project's own Smithers, "upstream". Grading them is ours."""
