"""Where events go: ZeroMQ, webhooks, MQTT and OPC UA."""
