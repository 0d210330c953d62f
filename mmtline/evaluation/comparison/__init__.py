"""Planning, summarizing and tabulating the runs of a comparison."""
