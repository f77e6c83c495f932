"""The parts that both stations are made of: cameras, alarms, tags, PLC links and records."""
