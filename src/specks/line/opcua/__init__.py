"""OPC UA, as a server for PLCs and plant software."""
