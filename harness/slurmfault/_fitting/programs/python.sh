exec /opt/apps/python/bin/python "$@"
