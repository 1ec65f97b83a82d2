"""Cases in; plans, grades and reports out."""
