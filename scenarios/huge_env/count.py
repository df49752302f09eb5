"""The program that needs the settings."""

from slurmfault.mitigations import env_size

print(f"read {len(env_size.getenv('SETTINGS_0'))} bytes of settings")
