"""When faults fire and heal, and the record of it. It runs outside the cluster."""
