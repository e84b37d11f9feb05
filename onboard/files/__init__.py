"""Reading settings and versioned formats, and writing files without losing any."""
