#!/bin/sh
# berth's movers run this when they find no daemon. berth writes this file.
exec </dev/null >/dev/null 2>&1
cd / || exit
unset LD_PRELOAD
export HOME=@HOME@ BERTH_STATE_DIR=@STATE@ BERTH_POLICY=@POLICY@
PATH=$BERTH_STATE_DIR/bin:$PATH
# 127 tells the mover that berth is uninstalled.
command -v berth || exit 127
exec berth daemon start
