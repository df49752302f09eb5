"""A site, from what the user wrote to the description of its cluster. It needs no Docker."""
