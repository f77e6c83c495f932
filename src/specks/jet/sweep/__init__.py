"""The map of drop states over the settings of a printer."""
