"""Generated gRPC stubs, and the channels, servers and tokens that all processes share."""
