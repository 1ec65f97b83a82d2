"""A run or a comparison as JUnit XML, Markdown or one HTML page. Outside text stays text in all three."""
