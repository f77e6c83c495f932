"""Downloads that never end well. Another process imports these."""

from specks.web.download_process import Download


def breaking(*_):
    return Download(lambda file: (file.write(bytes(100_000)), 1 / 0))


def endless(*_):
    return Download(lambda file: [file.write(bytes(100_000)) for _ in iter(int, 1)])
