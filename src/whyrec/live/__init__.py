"""What happens after training: feedback, item edits and deletions, kept outside every version."""
