"""What a run gives back: progress events, the result folder and its report."""
