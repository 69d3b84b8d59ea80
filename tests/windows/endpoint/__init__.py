"""A strict WinRM listener for tests, written apart from the client. See docs/internals/endpoint.md."""
