"""The foreign-object station: cameras in, a fail-safe verdict to the PLC."""
