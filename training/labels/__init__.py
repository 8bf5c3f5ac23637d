"""From label files, as users have them, to outlines on imagery. Nothing here imports torch."""
