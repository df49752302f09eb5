"""From what the clean runs show, choose the moment for each fault."""
