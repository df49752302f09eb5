"""Make a site, and stand-ins for its paths and software, to suit a script."""
