"""The items that can be served: their ids, titles, facts and live edits."""
