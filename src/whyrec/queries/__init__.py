"""Every read that whyrec answers, written once for HTTP, Python and the command line."""
