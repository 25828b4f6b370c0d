"""The servers that the streaming tests and benchmarks start on loopback. See install.sh."""
