"""The search for a good EM initialization and for the number of topics."""
