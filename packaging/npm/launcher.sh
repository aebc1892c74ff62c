#!/bin/sh
# npm can put only this package's own files on PATH, and the native programs are in a package for
# each platform. This script finds that package as Node would, and becomes the program of its own
# name. It is not JavaScript, because Node takes ten times as long to start as berth takes to run.
#
# The variables have a prefix so that none is one that the caller has exported to `berth run`.
case $(uname -sm) in
    "Linux x86_64") _berth_packages=linux-x64 ;;
    "Linux aarch64") _berth_packages=linux-arm64 ;;
    # Under Rosetta, the shell and the Node that installed berth may differ in their processor.
    Darwin*) _berth_packages="darwin-arm64 darwin-x64" ;;
    *) echo "error: berth has no npm package for $(uname -sm); build it with cargo" >&2; exit 1 ;;
esac

_berth_self=$(readlink -f -- "$0")
_berth_above=${_berth_self%/*}
while [ -n "$_berth_above" ]; do
    _berth_above=${_berth_above%/*}
    for _berth_package in $_berth_packages; do
        _berth_native=$_berth_above/node_modules/berth-cli-$_berth_package/bin/${_berth_self##*/}
        [ ! -x "$_berth_native" ] || exec "$_berth_native" "$@"
    done
done
echo "error: the package berth-cli-${_berth_packages%% *}, which holds berth's programs, is missing" >&2
echo "  Install berth-cli again, together with that package or with its optional dependencies." >&2
exit 1
