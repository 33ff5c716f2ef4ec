"""Reading, checking and splitting the files that a team brings."""
