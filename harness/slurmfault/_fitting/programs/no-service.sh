echo "The stand-in for $0 cannot do '$1'. Bring the real one with --pip, or add --stand-in." >&2
exit 127
