"""Where samples come from: ZeroMQ, files and plant protocols."""
