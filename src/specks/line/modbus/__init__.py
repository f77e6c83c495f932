"""Modbus TCP, as a server for a PLC or as a client of one."""
