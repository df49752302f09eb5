"""The trials of faults that leave a node up."""
