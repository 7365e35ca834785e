"""The Python side of the R package: a child process that calls `pp`, `tl` and `io` on request."""
