"""Images, containers and the agent's client. The only layer that uses Docker."""
