"""A job cannot tell that it runs under anybatch."""
