"""The jet watcher: drop states, measurements and the operating window."""
