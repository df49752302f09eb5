"""What every layer uses: errors, deadlines, settings and argument checks."""
