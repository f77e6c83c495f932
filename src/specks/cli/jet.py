from specks.cli.console import group

app = group("The jet watcher, which tells whether an inkjet breaks up cleanly.")
