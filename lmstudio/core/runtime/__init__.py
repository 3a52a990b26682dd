"""Runtime support: JIT compilation, threads, memory limits and disk-backed arrays."""
