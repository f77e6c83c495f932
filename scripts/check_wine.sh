#!/bin/sh
# Installs Specks for Windows into the folder $1, and runs pytest there under Wine with the other
# arguments. It needs uv, micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64.
set -eu
home=$(realpath "${1:?usage: check_wine.sh FOLDER [PYTEST ARGUMENTS]}")
shift
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- tests/guard/test_windows.py
version=$(cat .python-version)

# Wine 8 lacks functions that NumPy needs in ucrtbase, and that Python's WMI queries need.
export WINEDLLOVERRIDES="ucrtbase=n,b;wbemprox=d;winedbg.exe=d"
export WINEPREFIX="$home/wine" WINEPATH="Z:$home/python/Library/bin" WINEDEBUG=-all

if [ ! -d "$WINEPREFIX" ]; then
    micromamba create -qy -p "$home/python" --platform win-64 -c conda-forge "python=$version"
    # It also lacks the library from which Rust's extensions take their random numbers.
    printf 'EXPORTS\nProcessPrng=advapi32.SystemFunction036\n' >"$home/random.def"
    x86_64-w64-mingw32-ld --shared -e 0 "$home/random.def" -o "$home/python/bcryptprimitives.dll"
    wine winecfg -v win10
fi
uv pip install -q --python-platform windows --python-version "$version" --reinstall-package specks \
    --target "$home/python/Lib/site-packages" ".[label,measure,opcua,video]" httpx hypothesis onnx pytest
unset PYTHONPATH
export PYTHONUTF8=1  # The tests read a command's output as UTF-8.
exec wine "$home/python/python.exe" -m pytest -p no:cacheprovider "$@"
