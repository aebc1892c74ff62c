# Prints the checkout around the current directory, or / outside any, with no process started.
function _berth_locate
    set -l here (builtin pwd -P 2>/dev/null)
    while string match -q '/?*' -- "$here"
        if test -e "$here/.git"; or contains -- "$here" $_berth_plain
            printf '%s\n' "$here"
            return
        end
        set here (string replace -r '/[^/]*$' '' -- "$here")
    end
    echo /
end

function _berth_hook --on-variable PWD
    set -l here (_berth_locate)
    if test "$here" != "$_berth_root"
        command @BERTH@ shell-init @SHELL@ --transition 2>/dev/null </dev/null | source
        set -g _berth_root (_berth_locate)
    end
end

set -g _berth_root ''
_berth_hook
