"""The operator's pages, under /console."""
