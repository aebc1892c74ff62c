# Prints the checkout around the current directory, or / outside any, with no process started.
function _berth_locate
    set -l here (builtin pwd -P 2>/dev/null)
    while string match -q '/?*' -- "$here"
        if test -e "$here/.git"; or test -e "$here/.jj"; or contains -- "$here" $_berth_plain
            printf '%s\n' "$here"
            return
        end
        set here (string replace -r '/[^/]*$' '' -- "$here")
    end
    echo /
end

# The link leads to the native program. If an upgrade has broken it, the berth on PATH mends it.
function _berth_transition
    set -l program @BERTH@
    test -x $program; or set program berth
    set -l flag --transition
    test -n "$_berth_root"; or set flag --first-transition
    if command -q $program
        command $program shell-init fish $flag 2>/dev/null </dev/null | source
        test $pipestatus[1] = 0; and return
    end
    _berth_leave
end

# Sets the variables anew if the checkout has changed, or the policy, or if direnv or mise has
# changed its own.
function _berth_follow
    set -l stamp ''
    test -r @STAMP@; and read stamp <@STAMP@
    set -l here (_berth_locate)
    if test "$here" != "$_berth_root"; or test "$DIRENV_DIFF" != "$_berth_direnv"
        or test "$__MISE_DIFF" != "$_berth_mise"; or test "$stamp" != "$_berth_stamp"
        # Before fish 3.6, `test` cannot compare times.
        or test @POLICY@ -nt @STAMP@ 2>/dev/null
        set -g _berth_stamp "$stamp"
        _berth_transition
        set -g _berth_root (_berth_locate)
        set -g _berth_direnv "$DIRENV_DIFF"
        set -g _berth_mise "$__MISE_DIFF"
    end
end

# direnv and mise remember the values that they replace, and put them back later. Their hooks
# run through this function, so that they never see one of berth's.
function _berth_beneath
    _berth_lift
    $argv
    _berth_lower
    # Both tools define these anew at each prompt.
    _berth_wrap __direnv_cd_hook __mise_cd_hook
    _berth_follow
end

# Wraps those of the named functions that exist and are not wrapped yet, and fails if none is.
function _berth_wrap
    set -l result 1
    for name in $argv
        functions -q $name; or continue
        set -l code (functions $name)
        string match -q '*_berth_beneath*' -- $code; and continue
        functions -e _berth_wrapped$name
        functions -c $name _berth_wrapped$name
        # The first line of the definition names the function's events, which a copy lacks.
        set -l header (string match 'function *' -- $code)[1]
        printf '%s\n' $header "_berth_beneath _berth_wrapped$name" end | source
        set result 0
    end
    return $result
end

function _berth_hook --on-variable PWD --on-event fish_prompt
    # Ctrl-C may have ended another tool's hook while the variables were lifted.
    _berth_lower
    # A function that is wrapped during an event misses that event, so it is called below.
    _berth_wrap __direnv_export_eval __direnv_export_eval_2 __direnv_cd_hook \
        __mise_env_eval __mise_env_eval_2 __mise_cd_hook
    and set -g _berth_root ''

    # direnv or mise may have run over berth's variables before its hook was wrapped. Unloading
    # it and loading it again makes it forget them.
    if set -q _BERTH_APPLIED
        if set -q DIRENV_DIFF; and test "$DIRENV_DIFF" != "$_berth_direnv"
            and functions -q __direnv_export_eval
            command sh -c 'cd / && exec direnv export fish' 2>/dev/null | source
            set -g _berth_root ''
        end
        if set -q __MISE_DIFF; and test "$__MISE_DIFF" != "$_berth_mise"
            and functions -q __mise_env_eval
            mise --cd / hook-env --shell fish 2>/dev/null | source
            set -g _berth_root ''
        end
    end

    set -l earlier_root "$_berth_root"
    _berth_follow
    if test -z "$earlier_root"
        functions -q __mise_env_eval; and __mise_env_eval
        functions -q __direnv_export_eval; and __direnv_export_eval
    end
    return 0
end

# fish cannot load berth's library, so it would start a Go program with no filter. `env` has the
# library, and is put before such a program as it is typed. A function could not run as a job.
function _berth_through_env
    string match -q '*/libberth.so' -- "$LD_PRELOAD"; and not functions -q -- $argv[1]
    and set -l file (command -s -- $argv[1])
    and command grep -qa 'Go buildinf:' $file 2>/dev/null
    and echo env $argv[1]
end
set -g _berth_go '.*/.*|caddy|go|hugo|task'
abbr --add _berth_go --regex $_berth_go --function _berth_through_env 2>/dev/null

# A line that was pasted, suggested or recalled expands no abbreviation, so Enter does the same.
function _berth_enter
    # `read` has these bindings too.
    if test (status current-command) = fish; and not commandline --paging-mode
        set -l cursor (commandline --cursor)
        set -l words (string match -arn '[^\s;|&()]+' -- (commandline | string collect))
        for start in (string replace -r ' .*' '' -- $words)[-1..1]
            commandline --cursor (math $start - 1)
            not string match -qrv '^(and|or|not|time|\w+=.*)$' -- (commandline -opc)
            and set -l word (string match -r "^(?:$_berth_go)\$" -- (commandline --current-token))
            and _berth_through_env $word >/dev/null
            and commandline --insert 'env '
            and test $start -le $cursor
            and set cursor (math $cursor + 4)
        end
        commandline --cursor $cursor
    end
    commandline --function execute
end

# The mode is known only at a prompt. An Enter that the person has bound stays theirs.
function _berth_bind --on-event fish_prompt
    for key in \r \n
        bind --user --mode "$fish_bind_mode" $key >/dev/null 2>&1
        or bind --mode "$fish_bind_mode" $key _berth_enter 2>/dev/null
    end
end

# Each transition defines these three anew.
function _berth_forget
    function _berth_lift; end
    function _berth_lower; end
    function _berth_leave; end
end
functions -q _berth_leave; or _berth_forget
set -g _berth_root ''
# A new shell has inherited what direnv loaded, but mise may have run in it already.
set -g _berth_direnv "$DIRENV_DIFF"
_berth_hook
