//! Targets in a pool, reached through real workers and a real NATS server.
