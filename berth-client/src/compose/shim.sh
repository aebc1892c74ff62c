#!/bin/sh
# berth puts this script first on PATH under the name of a container program. A Compose command
# goes through `berth compose`, which makes it mean the stack of the checkout that it runs in. So
# does one that may name a container or a volume of that stack. Any other command goes straight to
# the real program, and so does every command once berth is gone.
program=${0##*/} rest=$PATH: others=
while [ -n "$rest" ]; do
    entry=${rest%%:*} rest=${rest#*:}
    case $entry in */berth-shims/*) continue ;; esac
    # Someone may have copied or linked this script elsewhere, and it must not start itself.
    # shellcheck disable=SC3013 # POSIX has had -ef since 2024, and every sh had it before.
    [ "$entry/$program" -ef "$0" ] || others=$others$entry:
done
PATH=${others%:}

through_berth() {
    for berth in @BERTH@ berth; do
        command -v "$berth" >/dev/null && exec "$berth" compose -- "$program" "$@"
    done
}

case " $program $* " in
    *[-\ ]"compose "*)
        through_berth "$@"
        echo "warning: berth is gone, so Compose runs as it would without it" >&2
        ;;
    *" attach "* | *" cp "* | *" exec "* | *" inspect "* | *" kill "* | *" logs "* | *"pause "* | \
        *" port "* | *" rm "* | *"start "* | *" stop "* | *" top "* | *" wait "*)
        through_berth "$@"
        ;;
esac
exec "$program" "$@"
