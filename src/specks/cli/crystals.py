from specks.cli.console import group

app = group("Crystal screening, which tells which conditions give which form.")
