#!/bin/sh
# berth puts this script first on PATH under the name of a container program. A Compose command
# goes through `berth compose`, which makes it mean the stack of the checkout that it runs in. Any
# other command goes straight to the real program, and so does every command once berth is gone.
program=${0##*/} rest=$PATH: others=
while [ -n "$rest" ]; do
    entry=${rest%%:*} rest=${rest#*:}
    case $entry in */berth-shims/*) continue ;; esac
    # Someone may have copied or linked this script elsewhere, and it must not start itself.
    # shellcheck disable=SC3013 # POSIX has had -ef since 2024, and every sh had it before.
    [ "$entry/$program" -ef "$0" ] || others=$others$entry:
done
PATH=${others%:}

case " $program $* " in
    *[-\ ]"compose "*)
        for berth in @BERTH@ berth; do
            command -v "$berth" >/dev/null && exec "$berth" compose -- "$program" "$@"
        done
        echo "warning: berth is gone, so Compose runs as it would without it" >&2
        ;;
esac
exec "$program" "$@"
