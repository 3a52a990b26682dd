"""File formats shared with other n-gram toolkits: ARPA models and count files."""
